"""Drives the page as a person would."""

from playwright.sync_api import expect

# Only a broken test waits this long. A busy machine must not make one.
PATIENCE_MS = 90_000


class Visitor:
    def __init__(self, page, url, downloads):
        self.page = page
        self.url = url
        self.downloads = downloads
        self.script_errors = []
        self.foreign_requests = []
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: self.script_errors.append(error.message))
        page.on("request", self._note_request)
        # Playwright starts to intercept choosers a moment after it is asked: too late for a key.
        page.on("filechooser", lambda _: None)
        page.goto(url)

        self.status = page.locator("#page-models")
        self.voice = page.get_by_label("Speak as")
        self.reference = page.locator("#speak-reference")
        self.notes = page.locator("#speak-notes")
        self.transcript = page.get_by_label("What the recording says")
        self.fit = page.locator("#speak-fit")
        self.text = page.get_by_label("Text to speak")
        self.progress = page.locator("#speak-progress")
        self.take = page.locator("#speak-take")
        self.alert = page.get_by_role("alert")

    def ready(self):
        expect(self.status).to_have_text("Ready")
        return self

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def unfold(self, title):
        self.page.get_by_role("button", name=title).click()

    def upload(self, *paths, button="Choose files"):
        with self.page.expect_file_chooser() as chooser:
            self.button(button).click()
        chooser.value.set_files(paths)

    def record(self, seconds):
        self.button("Record").click()
        finish = self.page.get_by_role("button", name="Finish recording")
        expect(finish).to_be_visible()
        self.page.wait_for_timeout(1000 * seconds)
        finish.click()

    def speak(self, text):
        self.text.fill(text)
        self.button("Speak").click()

    def download(self, button="Download wav"):
        with self.page.expect_download() as download:
            self.button(button).click()
        path = self.downloads / download.value.suggested_filename
        download.value.save_as(path)
        return path

    def _note_request(self, request):
        if not request.url.startswith((self.url, "data:", "blob:")):
            self.foreign_requests.append(request.url)
