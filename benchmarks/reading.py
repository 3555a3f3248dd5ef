"""Times every reading command, and the page in Chromium, on a small job and on a very large one, both made up."""

import argparse
import os
import re
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.stored_job import long_search, store_job
from farm.store.database import open_database

FARM = str(Path(sys.executable).with_name("farm"))
FIXTURES = 20
COMMANDS = [
    "--help",
    "status",
    "status JOB",
    "status JOB --json",
    "log JOB",
    "log JOB --json",
    "log JOB --follow",
    "show JOB 1",
    "export JOB out-JOB --no-traces",
    "report JOB JOB.html",
]


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_command(words: list[str], folder: str, repeats: int) -> str:
    """The least of several tries, which is the one that other programs disturbed least."""
    walls, cpus = [], []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), children_cpu()
        subprocess.run([FARM, *words], cwd=folder, stdout=subprocess.DEVNULL, check=True)
        walls.append(time.perf_counter() - wall)
        cpus.append(children_cpu() - cpu)
    return f"{min(walls):6.2f} s ({min(cpus):5.2f} s CPU)"


def time_page(chromium: str, url: str, repeats: int) -> str:
    """From navigation, with an empty cache, until the charts and lists are drawn; and until the grid is too."""
    from playwright.sync_api import sync_playwright

    tries = []
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium)
        for _ in range(repeats):
            page = browser.new_context().new_page()
            page.goto(url)
            page.wait_for_selector("body[data-drawn]", timeout=120_000)
            tries.append(page.evaluate("['opened', 'whole'].map(m => performance.getEntriesByName(m)[0].startTime)"))
            page.context.close()
    opened, whole = min(tries)
    return f"{opened / 1000:6.2f} s ({whole / 1000:5.2f} s whole)"


def show(label: str, *cells: str) -> None:
    print(f"{label:<36}", *(f"{cell:>26}" for cell in cells), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--experiments", type=int, default=5000, help="of the large job")
    parser.add_argument("--trials", type=int, default=1_000_000, help="of the large job")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    runs = max(1, round(options.trials / options.experiments / FIXTURES))
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    with TemporaryDirectory(prefix="farm-reading-") as folder:
        os.environ |= {"FARM_HOME": folder, "FARM_DATABASE_URL": "", "FARM_PASSWORD": ""}
        with open_database().write() as conn:
            ids = {
                "small": store_job(conn, "small", long_search(31), fixtures=FIXTURES),
                "large": store_job(conn, "large", long_search(options.experiments), fixtures=FIXTURES, repeats=runs),
            }
        show("Experiments", "31", f"{options.experiments:,}")
        show("Trials", f"{31 * FIXTURES}", f"{options.experiments * FIXTURES * runs:,}")
        for command in COMMANDS:
            show(command, *(time_command(command.replace("JOB", job).split(), folder, options.repeats) for job in ids))
        show("export, with traces", time_command(["export", "small", "out-small"], folder, options.repeats))
        if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
            sys.exit("Chromium was not found, so the page was not timed.")
        show(
            "opening the report", *(time_page(chromium, f"file://{folder}/{job}.html", options.repeats) for job in ids)
        )
        with subprocess.Popen([FARM, "ui", "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
            try:
                [url] = re.findall(r"http://\S+", server.stdout.readline())
                show("opening ui", *(time_page(chromium, f"{url}#/job/{job}", options.repeats) for job in ids.values()))
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
