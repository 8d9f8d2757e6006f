"""Notices by email: one recipient to a message, in plain text."""

from stayhand.model.errors import BadInput, NotDone
from stayhand.notify.channel import TIMEOUT, Notice, Undelivered, unreachable
from stayhand.notify.smtp import MailServer, Refused
from stayhand.notify.wording import words
from stayhand.settings import Smtp

_SIGN_IN_FIRST = 530
_LAST_TIMEOUT = 90.0  # giving up sends it twice, and so would outlasting the claim on the delivery


class MailChannel:
    def __init__(self, smtp: Smtp, address: str) -> None:
        password = smtp.password.get_secret_value() if smtp.password is not None else None
        given = smtp.model_dump(exclude={"password"})
        try:
            self._server = MailServer(**given, password=password, timeout=TIMEOUT, last_timeout=_LAST_TIMEOUT)
        except BadInput as error:
            raise Undelivered(str(error)) from None
        self._address = address

    def send(self, notice: Notice) -> None:
        title, body = words(notice)
        subject = title.replace("=?", "= ?")  # or a reader would decode it, into anything at all
        # Or an out-of-office reply could quote the link, to a mailbox that the agent reads.
        headers = {"To": self._address, "Subject": subject, "Auto-Submitted": "auto-generated"}
        # What the server says is left out of the error: it can quote the address, or a link in the message.
        try:
            self._server.send(notice.id, [self._address], headers, body)
        except Refused as error:
            final = error.code >= 500 and error.code != _SIGN_IN_FIRST
            raise Undelivered(f"the mail server answered {error.code}", final=final) from None
        except (NotDone, OSError) as error:
            raise unreachable(error.__cause__ or error) from None
