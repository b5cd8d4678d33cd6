"""The shape of each reply, for the OpenAPI document. A field with a default is left out when it is empty."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

Trust = Literal["owner", "local", "contact", "anonymous", "stranger"]


class Fault(BaseModel):
    path: list[str | int]
    message: str


class Error(BaseModel):
    name: str
    code: str
    message: str
    errors: list[Fault] = []


class Page(BaseModel):
    count: int
    limit: int
    next_page_token: str | None = None


class Dated(BaseModel):
    created_at: datetime
    updated_at: datetime


class Identity(BaseModel):
    scope_type: Literal["organization", "inbox"]
    scope_id: str
    organization_id: str
    pod_id: str | None = None
    inbox_id: str | None = None
    api_key_id: str | None = None


class Inbox(Dated):
    pod_id: str
    inbox_id: str
    email: str
    status: Literal["active", "paused"]
    display_name: str | None = None
    client_id: str | None = None
    metadata: dict[str, str | float | bool] = {}
    public_addresses: list[str] = Field(
        default=[], description="Where outsiders can write to it, through a linked account."
    )


class Inboxes(Page):
    inboxes: list[Inbox]


class Attachment(BaseModel):
    attachment_id: str
    size: int
    filename: str
    content_type: str
    content_disposition: Literal["inline", "attachment"]
    content_id: str | None = None


class Link(BaseModel):
    download_url: str = Field(description="It needs no key.")
    expires_at: datetime


class AttachmentLink(Attachment, Link):
    pass


class RawLink(Link):
    message_id: str
    size: int


class Sent(BaseModel):
    message_id: str
    thread_id: str
    held: str | None = Field(default=None, description="Why the copy for outside recipients waits for the owner.")


class Mail(Dated):
    inbox_id: str
    labels: list[str]
    subject: str | None = None
    preview: str | None = None
    attachments: list[Attachment] = []


class Addressed(Mail):
    cc: list[str] = []
    bcc: list[str] = []
    in_reply_to: str | None = None
    references: list[str] = []


class MessageItem(Addressed):
    thread_id: str
    message_id: str
    trust: Trust = Field(description="Decided by the gateway where the message came in. No header can claim it.")
    timestamp: datetime
    from_: str = Field(alias="from")
    to: list[str]
    size: int
    highlights: dict[str, list[str]] = Field(default={}, description="In search results.")


class Message(MessageItem):
    reply_to: list[str] = []
    headers: dict[str, str] = {}
    text: str | None = None
    html: str | None = Field(default=None, description="As the sender wrote it: not safe for a page.")
    extracted_text: str | None = None
    extracted_html: str | None = None


class Messages(Page):
    messages: list[MessageItem]


class WholeMessages(Page):
    messages: list[Message]


class MessageLabels(BaseModel):
    message_id: str
    labels: list[str]


class Updates(Page):
    updates: list[MessageLabels]


class ThreadItem(Mail):
    thread_id: str
    trust: Trust = Field(description="The lowest of its messages'.")
    timestamp: datetime
    received_timestamp: datetime | None = None
    sent_timestamp: datetime | None = None
    senders: list[str]
    recipients: list[str]
    last_message_id: str
    message_count: int
    size: int
    highlights: dict[str, list[str]] = Field(default={}, description="In search results.")


class Thread(ThreadItem, WholeMessages):
    pass


class Threads(Page):
    threads: list[ThreadItem]


class ThreadLabels(BaseModel):
    thread_id: str
    labels: list[str]


class DraftItem(Addressed):
    draft_id: str
    client_id: str | None = None
    to: list[str] = []
    forward_of: str | None = None
    send_at: datetime | None = None
    send_status: Literal["scheduled", "failed"] | None = None
    send_error: str | None = None


class Draft(DraftItem):
    reply_to: list[str] = []
    text: str | None = None
    html: str | None = None


class Drafts(Page):
    drafts: list[DraftItem]


class ListEntry(BaseModel):
    entry: str
    entry_type: Literal["email", "domain"]
    direction: Literal["send", "receive", "reply"]
    list_type: Literal["allow", "block"]
    organization_id: str
    created_at: datetime
    reason: str | None = None
    pod_id: str | None = None
    inbox_id: str | None = None


class ListEntries(Page):
    entries: list[ListEntry]


class ApiKey(Dated):
    type: Literal["bearer"]
    api_key_id: str
    prefix: str
    name: str
    pod_id: str | None = None
    inbox_id: str | None = None
    permissions: dict[str, bool] | None = None
    expires_at: datetime | None = None
    used_at: datetime | None = None


class NewApiKey(ApiKey):
    api_key: str = Field(description="Shown only this once.")


class ApiKeys(Page):
    api_keys: list[ApiKey]


class Webhook(Dated):
    webhook_id: str
    url: str
    secret: str
    enabled: bool
    event_types: list[str]
    inbox_ids: list[str] | None = None
    inbox_id: str | None = None
    client_id: str | None = None


class Webhooks(Page):
    webhooks: list[Webhook]


class HeaderNames(BaseModel):
    header_names: list[str]
