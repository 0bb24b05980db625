"""Keys for signatures as Standard Webhooks defines them."""

import os

from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook

from stageflow.config import ConfigError
from stageflow.config.automations import Notify


def signer(key: str) -> Webhook | None:
    """`None` if the text is no key."""
    try:
        return Webhook(key.strip())
    except (ValueError, EmptyWebhookSecretError):
        return None


def notice_signer(notify: Notify) -> Webhook:
    key = os.environ.get(notify.secret, "")
    if not key.startswith("whsec_") or (found := signer(key)) is None:
        raise ConfigError(
            f"notify.secret: {notify.secret} must hold a key; "
            "`echo whsec_$(openssl rand -base64 32)` makes one"
        )
    return found
