"""Writes the sample reports and the README's picture: `python reports/regenerate.py`."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

FOLDER = Path(__file__).resolve().parent
MODELS = ("openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct", "facebook/bart-large-cnn")
PICTURED, PICTURE = "bart-large-cnn.html", FOLDER.parent / "docs" / "images" / "report.png"
WIDTH = 980


def audit(model: str, folder: Path) -> None:
    name = model.partition("/")[2]
    files = [f"--report={name}.html", f"--report={name}.json"]
    # Run elsewhere, so that no config of the working directory shapes a sample.
    done = subprocess.run([sys.executable, "-m", "tokaudit", "check", model, *files], cwd=folder, check=False)
    if done.returncode not in (0, 1) or not (folder / f"{name}.html").exists():
        sys.exit(f"The audit of {model} did not finish, so no sample was replaced. Its output above says why.")


def photograph(report: Path, chromium: str) -> bytes:
    """The page down to the end of its first finding."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(viewport={"width": WIDTH, "height": 100})
        page.goto(report.as_uri())
        bottom = page.locator(".finding").first.evaluate("card => card.getBoundingClientRect().bottom")
        return page.screenshot(full_page=True, clip={"x": 0, "y": 0, "width": WIDTH, "height": bottom + 9})


def main() -> None:
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        sys.exit("The picture needs Chromium on PATH. On Debian: apt-get install chromium")
    with tempfile.TemporaryDirectory() as scratch:
        for model in MODELS:
            audit(model, Path(scratch))
        PICTURE.write_bytes(photograph(Path(scratch, PICTURED), chromium))
        for sample in Path(scratch).iterdir():
            shutil.copyfile(sample, FOLDER / sample.name)


if __name__ == "__main__":
    main()
