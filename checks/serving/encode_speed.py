from collections.abc import Iterator

from tokaudit import Audit, Finding, Kind, Need, Severity, Tokenizer, check, listed, literal, script

from .long_input import cost
from .path_agreement import PATH_CALLS

LENGTH = 50_000
TRIES = 3
FAR_SLOWER = 10

SLOW_PATH = Kind(
    "slow-path",
    Severity.WARNING,
    "A path written in Python takes over ten times as long as the native library, so long prompts hold a server up.",
    "Publish a `tokenizer.json`, or hand the whole text to the library in one call.",
    detail="It must be that slow in two separate measurements.",
    repeats=False,
)


@check("encode-speed", needs=[Need.TOKENIZER, Need.DEEP], group="catalogue", kinds=[SLOW_PATH])
def encode_speed(audit: Audit) -> Iterator[Finding]:
    """No Python path is far slower than the native library on the same files.

    A server often encodes on the thread that streams everyone's answers, so a slow tokenizer delays them all. This
    runs with `--deep`. It times every path on 50,000 characters of prose, code and Chinese, and puts the best of three
    tries into `characters_per_second`. Time is CPU time, so other work on the machine matters little.
    """
    tokenizer = audit.tokenizer
    sample = "\n".join(audit.corpus("prose", "code", "chinese"))
    text = (sample * (LENGTH // len(sample) + 1))[:LENGTH]

    def seconds(who: Tokenizer, operation: str = "call", given: str = text) -> float:
        return max(cost(who, given, operation, TRIES).seconds, 1e-6)

    natives = {name: other for name, other in audit.others.items() if other.is_native}
    own = {tokenizer.name: "call"} if tokenizer.is_native else {name: name for name in PATH_CALLS}
    times = {name: seconds(tokenizer, own[name]) for name in own} | {name: seconds(natives[name]) for name in natives}
    audit.measure(characters_per_second={name: round(LENGTH / took) for name, took in times.items()})
    if not natives or tokenizer.is_native or (tokenizer.pipeline and not tokenizer.is_repository_code):
        return
    native = next(iter(natives.values()))
    slow = [name for name in PATH_CALLS if times[name] > FAR_SLOWER * times[native.name]]
    again = text[1:]
    if slow := [name for name in slow if seconds(tokenizer, name, again) > FAR_SLOWER * seconds(native, given=again)]:
        timed = {slow[0]: tokenizer.recipe.expression(slow[0], "text")}
        timed[native.name] = native.recipe.expression("call", "text")
        yield SLOW_PATH(
            f"{tokenizer.class_name} takes over {FAR_SLOWER} times as long as {native.name} does on {native.file} in "
            f"{listed(PATH_CALLS[name] for name in slow)}, so long prompts hold a server up.",
            fix=f"Publish a tokenizer.json, or make the class hand the whole text to {native.name} in one call.",
            subjects=slow,
            at=audit.locate_class(),
            script=script(
                [tokenizer, native],
                "import timeit",
                f"text = {literal(sample[:200])} * {LENGTH // 200}",
                *(f"print({name!r}, timeit.timeit(lambda: {code}, number=3), 's')" for name, code in timed.items()),
            ),
        )
