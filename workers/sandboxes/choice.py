"""Which sandbox a job runs in."""

import shutil
import threading
from pathlib import Path
from pkgutil import resolve_name

from farm.embedded.bwrap import why_unusable
from farm.errors import FarmError
from workers.sandboxes.base import Sandbox

CLASSES = {  # by name, so that a worker imports only those that it uses
    "bwrap": "workers.sandboxes.bubblewrap:Bubblewrap",
    "docker": "workers.sandboxes.docker:Docker",
    "none": "workers.sandboxes.none:NoSandbox",
}
NO_SANDBOX = "There is no sandbox to use."
USE_DOCKER = "`--sandbox docker`, or an `image` under [sandbox], runs candidates with an image's programs, not yours."
USE_NONE = "`--sandbox none` runs candidates unconfined, with all of your own rights."


class Sandboxes:
    """A worker's sandboxes, each opened when it is first needed."""

    def __init__(self, choice: str) -> None:
        if choice != "auto" and choice not in CLASSES:
            raise FarmError(f"There is no sandbox called {choice!r}. Choose one of: auto, {', '.join(CLASSES)}.")
        self._choice = choice
        self._open: dict[str, Sandbox] = {}
        self._lock = threading.Lock()
        if choice != "auto":  # a worker that lacks it refuses to start, and so fails no job
            self._get(choice)

    def for_image(self, image: str | None) -> Sandbox:
        """The sandbox for a job that names this image, or none. Raises FarmError, saying how to get one."""
        if self._choice != "auto":
            return self._get(self._choice)
        # An image lacks the user's packages, so a bubblewrap that is installed but blocked is no reason to take one.
        name = "bwrap" if shutil.which("bwrap") and not image else "docker"
        try:
            return self._get(name)
        except FarmError as error:
            if image:
                lines = [f"The job names the image {image}, so it needs Docker.", str(error)]
            else:
                lines = [str(error), USE_DOCKER] if name == "bwrap" else [NO_SANDBOX, why_unusable(), str(error)]
            raise FarmError("\n".join([*lines, USE_NONE])) from None

    def forget(self, folder: Path) -> None:
        for sandbox in list(self._open.values()):
            sandbox.forget(folder)

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()

    def _get(self, name: str) -> Sandbox:
        with self._lock:
            if name not in self._open:
                self._open[name] = resolve_name(CLASSES[name])()
            return self._open[name]
