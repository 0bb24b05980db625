"""What `GET /api/meta` offers an editor's forms."""

from tests.server.deployment import Deployment

MODELS = "".join(
    f'\n[models.{name}]\nbase_url = "http://127.0.0.1:9/v1"\nname = "{name}"\n'
    for name in ("fast", "deep")
)


def test_it_names_the_models_that_the_plan_may_ask_for(tmp_path):
    database = f"sqlite:///{tmp_path}/stageflow.db"
    with Deployment(tmp_path, database, plans=MODELS) as deployment:
        deployment.serve()
        assert deployment.client().ok("GET", "/api/meta")["models"] == ["fast", "deep"]
        narrow = deployment.client(models=["deep"])
        assert narrow.ok("GET", "/api/meta")["models"] == ["deep"]
