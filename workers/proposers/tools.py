"""The model proposer's tools, and how its calls of them are served. A tool's docstring is what the model reads."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field, ValidationError, ValidatorFunctionWrapHandler, field_validator

from farm.messages import Failure
from farm.model.cache import text_block
from farm.model.chat import ToolCall, describe_errors, tool_result
from farm.store.tables import Fixture
from farm.text import cut_middle
from farm.words import Json
from workers.context import Context
from workers.crashes import Crash
from workers.prompts import render
from workers.proposers.editor import Editor, ToolError

FAILED_TURNS = 3  # in a row, after which the proposal is given up
LONGEST_OUTPUT = 12_000  # characters of a shell command's

RepoPath = Annotated[str, AfterValidator(lambda path: path.removeprefix("./"))]


class ReadFile(BaseModel):
    """Show a file, or list a folder."""

    path: RepoPath
    line: int = Field(default=1, ge=1)

    def look(self, editor: Editor) -> str:
        return editor.read(self.path, self.line)


class SearchFiles(BaseModel):
    """Find the lines that match an extended regular expression, in all files or under a path."""

    pattern: str
    path: RepoPath = ""

    def look(self, editor: Editor) -> str:
        return editor.search(self.pattern, self.path)


class Replace(BaseModel):
    """Replace text that occurs exactly once in a file."""

    path: RepoPath
    old: str
    new: str


class Create(BaseModel):
    """Write a whole file, new or not."""

    path: RepoPath
    content: str


class Delete(BaseModel):
    """Delete a file."""

    path: RepoPath


class RunCommand(BaseModel):
    """Run a shell command on a copy of the files, and show what it prints."""

    command: str
    original: bool = Field(default=False, description="Run it without your edits, to compare.")
    timeout: float = Field(default=120, gt=0, description="Seconds.")


class Insight(BaseModel):
    experiment: int
    lesson: str


class Finish(BaseModel):
    """End the proposal."""

    description: str = Field(default="", description="The change, as one imperative line.")
    hypothesis: str = Field(default="", description="Why it should help.")
    thought: str = Field(default="", description="Instead of a change: reasoning worth keeping, which costs no trial.")
    ideas: list[str] = Field(default=[], description="Other changes worth trying later.")
    insights: list[Insight] = Field(default=[], description="What the results of earlier experiments teach.")

    @field_validator("ideas", "insights", mode="wrap")
    @classmethod
    def _optional(cls, notes: object, validate: ValidatorFunctionWrapHandler) -> object:
        """A malformed note is not worth another turn."""
        with suppress(ValidationError):
            return validate(notes if isinstance(notes, list) else [notes])
        return []


Tool = ReadFile | SearchFiles | Replace | Create | Delete | RunCommand | Finish
TOOLS: dict[str, type[Tool]] = {
    "read": ReadFile,
    "search": SearchFiles,
    "replace": Replace,
    "create": Create,
    "delete": Delete,
    "finish": Finish,
}
SHELL: dict[str, type[Tool]] = {"shell": RunCommand}


class GaveUp(Exception):
    """Why a model gave no candidate."""


class Shell:
    """Each command gets a clean, built worktree with no network. Nothing that it leaves there is kept."""

    def __init__(self, context: Context, parent: str, fixtures: Sequence[Fixture]) -> None:
        self._context, self._parent, self._fixtures = context, parent, fixtures
        self._seconds_left = context.spec.propose.shell_seconds

    @staticmethod
    def is_offered(context: Context) -> bool:
        """Without a sandbox, a command could show the model held-out fixtures and the user's own files."""
        wanted = context.spec.evaluate.run and context.spec.propose.shell_seconds
        return bool(wanted and context.provider.policy(context).sandbox.isolates)

    def run(self, command: str, tree: str, seconds: float) -> str:
        context, start = self._context, time.monotonic()
        if self._seconds_left <= 0:
            raise ToolError("The shell's time is used up. Complete your change, and call `finish`.")
        if "\0" in command:
            raise ToolError("A command cannot hold a NUL character.")
        mirror = context.mirror
        commit = tree if tree == self._parent else mirror.commit_tree(tree, self._parent, "Try")
        try:
            with context.built(commit) as ws:
                (script := ws.io / "command.sh").write_bytes(command.encode(errors="replace"))
                env = ws.place_fixtures(self._fixtures) | {"FARM_COMMAND": str(script)}
                timeout = min(seconds, self._seconds_left)
                done = ws.run('sh "$FARM_COMMAND" 2>&1', timeout=timeout, env=env, network=False)
        except Crash as crash:
            return f"The command did not start: {crash}"
        finally:
            self._seconds_left -= time.monotonic() - start
        ending = "timed out" if done.timed_out else f"exit status {done.exit}"
        left = f"{max(0, self._seconds_left):.0f} s of shell time left"
        output = cut_middle(done.stdout.rstrip(), LONGEST_OUTPUT)
        return f"{output}\n[{ending} after {done.seconds:.2f} s; {left}]".lstrip()


class ToolServer:
    """Serves a model's replies. The answer to each is the next turn's content, or the proposal's end."""

    def __init__(self, editor: Editor, shell: Shell | None, check: Callable[[str], Failure | None]) -> None:
        self.editor, self._shell, self._check, self._original = editor, shell, check, editor.tree
        self.tools = TOOLS | SHELL if shell else TOOLS
        self.may_repair = True
        self._edited = False
        self._failed_edit = ""  # until it is mended, what has been applied may be half of a change
        self._failed_turns = 0
        self._looked: list[ReadFile | SearchFiles] = []  # since the last edit

    def serve_text(self, text: str) -> list[Json] | Finish:
        if self._edited and not self._failed_edit:
            if errors := self._preflight_errors():
                return [text_block(errors)]
            return Finish(description=text.strip().splitlines()[0])
        self._note_failure(self._failed_edit or "the model answered in prose, and edited nothing")
        return [text_block("Nothing has changed. Call `replace` or `create` to edit a file, then `finish`.")]

    def serve_calls(self, calls: Sequence[ToolCall]) -> list[Json] | Finish:
        results: dict[int, str | ToolError] = {}
        later: dict[int, RunCommand | Finish] = {}  # these wait for the reply's edits
        for index, call in enumerate(calls):
            try:
                result = self._use(call)
            except ToolError as error:
                results[index] = error
            else:
                results[index] = result if isinstance(result, str) else ""
                later |= {} if isinstance(result, str) else {index: result}
        self._apply_edits(calls, results)
        for index, waiting in later.items():
            if isinstance(waiting, RunCommand):
                results[index] = self._run(waiting)
            elif self._failed_edit:
                results[index] = ToolError("Not finished: your last edit failed. Make it again, rightly.")
            elif not self._edited and not waiting.thought:
                results[index] = ToolError("Not finished: you have edited nothing. Edit a file, or give a `thought`.")
            elif errors := self._preflight_errors():
                results[index] = ToolError(errors)
            else:
                return waiting
        if all(isinstance(result, ToolError) for result in results.values()):
            self._note_failure(self._failed_edit or str(results[0]))
        else:
            self._failed_turns = 0
        return [tool_result(calls[at], str(said), failed=isinstance(said, ToolError)) for at, said in results.items()]

    def _run(self, run: RunCommand) -> str | ToolError:
        assert self._shell
        try:
            return self._shell.run(run.command, self._original if run.original else self.editor.tree, run.timeout)
        except ToolError as error:
            return error

    def _preflight_errors(self) -> str:
        """Those of a change that fails its build or tests, the first time that one does."""
        if not (self.may_repair and self._edited and (failure := self._check(self.editor.tree))):
            return ""
        self.may_repair, self._looked = False, []
        return render("repair", failure=failure, diff="")

    def _apply_edits(self, calls: Sequence[ToolCall], results: dict[int, str | ToolError]) -> None:
        edits = [index for index, call in enumerate(calls) if call.name not in ("read", "search", "shell", "finish")]
        failed = [index for index in edits if isinstance(results[index], ToolError)]
        if failed:
            self.editor.abandon()
            self._looked = []
            self._failed_edit = f"an edit failed: {results[failed[0]]}"
            for index in set(edits) - set(failed):
                results[index] = ToolError(
                    "Not applied, as another edit of the same reply failed. Send them all again."
                )
        elif edits:
            self.editor.apply()
            self._edited, self._failed_edit, self._looked = True, "", []

    def _use(self, call: ToolCall) -> str | RunCommand | Finish:
        if call.name not in self.tools:
            raise ToolError(f"There is no tool {call.name}. There are: {', '.join(self.tools)}.")
        try:
            arguments = self.tools[call.name].model_validate(call.input)
        except ValidationError as error:
            raise ToolError(f"Wrong arguments for {call.name}: {describe_errors(error)}") from None
        if isinstance(arguments, ReadFile | SearchFiles):
            if arguments in self._looked:
                raise ToolError(f"The same {call.name} was made before. Now edit a file with `replace` or `create`.")
            self._looked.append(arguments)
            return arguments.look(self.editor)
        match arguments:
            case Replace():
                self.editor.replace(arguments.path, arguments.old, arguments.new)
            case Create():
                self.editor.create(arguments.path, arguments.content)
            case Delete():
                self.editor.delete(arguments.path)
            case RunCommand() | Finish():
                return arguments
        return "Done. When the change is complete, call `finish`."

    def _note_failure(self, why: str) -> None:
        self._failed_turns += 1
        if self._failed_turns == FAILED_TURNS:
            raise GaveUp(f"{why} (For a model that cannot use tools, try `tools = false` under [propose].)")
