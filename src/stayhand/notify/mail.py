"""Notices by email: one recipient to a message, in plain text."""

from stayhand.model.errors import NotDone
from stayhand.notify.channel import TIMEOUT, Notice, Undelivered, unreachable
from stayhand.notify.smtp import MailServer, Refused
from stayhand.notify.wording import words
from stayhand.settings import Smtp

_SIGN_IN_FIRST = 530


class MailChannel:
    def __init__(self, smtp: Smtp, address: str) -> None:
        password = smtp.password.get_secret_value() if smtp.password is not None else None
        self._server = MailServer(**smtp.model_dump(exclude={"password"}), password=password, timeout=TIMEOUT)
        self._address = address

    def send(self, notice: Notice) -> None:
        title, body = words(notice)
        subject = title.replace("=?", "= ?")  # or a reader would decode it, into anything at all
        # What the server says is left out of the error: it can quote the address, or a link in the message.
        try:
            self._server.send(notice.id, [self._address], subject, body, to=[self._address])
        except Refused as error:
            final = error.code >= 500 and error.code != _SIGN_IN_FIRST
            raise Undelivered(f"the mail server answered {error.code}", final=final) from None
        except (NotDone, OSError) as error:
            raise unreachable(error.__cause__ or error) from None
