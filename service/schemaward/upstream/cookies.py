"""One session's cookies, which some servers and balancers keep their sessions by."""

from aiohttp import ClientResponse, CookieJar
from yarl import URL

_MOST, _LONGEST = 50, 4096


class Cookies:
    def __init__(self) -> None:
        self._jar: CookieJar | None = None

    def take(self, response: ClientResponse) -> None:
        self.keep(response.headers.getall("set-cookie", []), response.url)

    def saved(self) -> list[str]:
        return [each.OutputString() for each in self._jar] if self._jar else []

    def clear(self) -> None:
        self._jar = None

    def keep(self, given: list[str], url: URL) -> None:
        # A header that we send must be UTF-8, and text that was not has come with surrogates in it.
        if kept := [each for each in given[:_MOST] if len(each) <= _LONGEST and each.isprintable()]:
            if self._jar is None or len(self._jar) > _MOST:
                # Hosts send a secure cookie to loopback, and a value as it was written.
                origin = url.origin()
                self._jar = CookieJar(unsafe=True, quote_cookie=False, treat_as_secure_origin=origin)
            self._jar.update_cookies_from_headers(kept, url)

    def header_for(self, url: URL) -> dict[str, str]:
        cookies = self._jar.filter_cookies(url) if self._jar else None
        return {"cookie": "; ".join(f"{key}={each.coded_value}" for key, each in cookies.items())} if cookies else {}
