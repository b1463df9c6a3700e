"""The playground as a user drives it, and the snippets as a user runs them."""

import json
import os
import subprocess
import sys

from playwright.sync_api import expect

CLIENTS = ("curl", "requests", "OpenAI SDK", "InferenceClient")
NASTY = (
    "It's \"quoted\" '''thrice''' \"\"\", \\n \\ $HOME $(echo x) `echo y` !! %s {0} #\n"
    "\t</script><b>é 中 😀 \u2028\u202e\x1b[0m\x7f true null\nEOF\nThe end of the story is"
)


class Playground:
    def __init__(self, page):
        self.page = page
        self.prompt = page.get_by_role("textbox", name="Prompt", exact=True)
        self.tokens = page.locator(".generated .token")
        self.lead = page.locator(".lead .token")
        self.popup = page.get_by_role("dialog", name="Alternatives")
        self.alternatives = self.popup.get_by_role("button")
        self.warnings = page.locator("#warnings strong")
        self.error = page.locator("#error")

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def choose(self, name):
        self.page.get_by_role("radio", name=name, exact=True).check()

    def field(self, name):
        return self.page.locator(f"#parameter-{name}")

    def set(self, **values):
        for name, value in values.items():
            field = self.field(name)
            if not field.is_visible():
                self.page.locator("details", has=field).locator("summary").click()
            if isinstance(value, bool):
                field.set_checked(value)
            else:
                field.fill(value if isinstance(value, str) else json.dumps(value))

    def message(self, number):
        return self.page.get_by_role("textbox", name=f"Message {number}", exact=True)

    def generate(self, prompt=None, **values):
        if prompt is not None:
            self.prompt.fill(prompt)
        self.set(**values)
        self.press("Generate")
        self.wait()

    def wait(self):
        expect(self.page.locator("#output")).to_have_attribute("aria-busy", "false")

    def branch(self, token, rank):
        token.click()
        self.alternatives.nth(rank).click()
        self.wait()

    def paste(self, body):
        self.press("Paste a request")
        text = body if isinstance(body, str) else json.dumps(body)
        self.page.get_by_label("Request body").fill(text)
        self.press("Load")

    def load(self, body):
        self.paste(body)
        expect(self.page.locator("#paste")).to_be_hidden()

    def texts(self):
        """Each choice's tokens as shown, less what is set apart as no part of the returned text."""
        return self.page.locator(".generated").evaluate_all(
            """passages => passages.map(passage => {
                const copy = passage.cloneNode(true);
                copy.querySelectorAll(".aside, .healed").forEach(part => part.remove());
                return copy.textContent;
            })"""
        )

    def text(self):
        (only,) = self.texts()
        return only

    def fact(self, name):
        return self.page.locator(f'[data-fact="{name}"] b').text_content()

    def link(self):
        return self.copied("Copy link")

    def snippet(self, client):
        self.press("Copy as…")
        self.choose(client)
        code = self.copied("Copy")
        self.press("Close")
        return code

    def copied(self, button):
        self.page.evaluate("navigator.clipboard.writeText('')")
        self.press(button)
        return self.page.evaluate("navigator.clipboard.readText()")


def run_snippet(client, code, **variables):
    """The text that it prints, or for curl the text in the JSON that it prints."""
    command = ["bash", "-c", code] if client == "curl" else [sys.executable, "-c", code]
    environment = os.environ | {"PYTHONUTF8": "1"} | variables
    result = subprocess.run(command, capture_output=True, env=environment, timeout=120)
    assert result.returncode == 0, f"{code}\n{result.stderr.decode()}"
    if client != "curl":
        return result.stdout.decode().removesuffix("\n")
    choices = json.loads(result.stdout)["choices"]
    return "\n".join(c["message"]["content"] if "message" in c else c["text"] for c in choices)
