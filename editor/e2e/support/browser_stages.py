"""Stages that the editor's browser tests need beside the example's."""

from stageflow import BaseStage, InputSpec, register_stage


@register_stage("NarrateStage")
class NarrateStage(BaseStage):
    """
    description: {en: "Streams a text word by word", ru: "Передаёт текст по словам"}
    arguments:
      text: string
      max_tokens: {type: int, default: 4000}
    reserve:
      tokens: "args.max_tokens"
    """

    async def run(self):
        words = self.arguments["text"].split(" ")
        for word in words:
            self.emit("narration", {"stream": True, "text": f"{word} "})
        self.charge(tokens=len(words))


@register_stage("AskNameStage")
class AskNameStage(BaseStage):
    """
    outputs:
      name: string
    """

    allowed_inputs = (InputSpec("person", payload_schema={"name": str, "age": int}),)

    async def run(self):
        answer = await self.wait_input("person")
        self.set_outputs({"name": answer["payload"]["name"]})


@register_stage("MarkupStage")
class MarkupStage(BaseStage):
    """
    description: '<img src=x onerror="window.ran = 1">'
    icon: '<svg xmlns="http://www.w3.org/2000/svg" onload="top.ran = 1"><circle r="9"/></svg>'
    color: 'red; background: url(/from-a-color)'
    """

    category = "<script>window.ran = 1</script>"

    async def run(self):
        pass


@register_stage("LinkedIconStage")
class LinkedIconStage(BaseStage):
    """
    icon: /from-an-icon.png
    """

    async def run(self):
        pass
