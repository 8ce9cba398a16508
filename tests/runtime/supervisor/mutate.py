"""Breaks the given files in one small way at a time, and checks that the tests in this folder notice.

Mutants live only in memory. The tests are called directly, so they can use no fixtures.
A mutant that survives must be explained in survivors/NAME.txt, where NAME is its file's folder.
Those are slow to run, as every test must pass, so they are tried again only with --recheck.
"""

import ast
import gc
import importlib
import importlib.util
import itertools
import os
import signal
import sys
import time
import types
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from multiprocessing import RawValue
from pathlib import Path

HERE = Path(__file__).parent
OTHER_SUITES = ("channel", "hydraulic", "maglev")  # left out for the core, which has tests of its own
TIME_LIMIT_S = 2  # of processor time, beyond what the tests take; a mutant that loops for ever is killed
RUNNING = RawValue("i")  # which test a fork has reached
FUNCTIONS = []  # every one that is loaded
OPERATORS = {
    ast.Lt: (ast.LtE, ast.GtE),
    ast.LtE: (ast.Lt, ast.Gt),
    ast.Gt: (ast.GtE, ast.LtE),
    ast.GtE: (ast.Gt, ast.Lt),
    ast.Eq: (ast.NotEq,),
    ast.NotEq: (ast.Eq,),
    ast.Is: (ast.IsNot,),
    ast.IsNot: (ast.Is,),
    ast.In: (ast.NotIn,),
    ast.NotIn: (ast.In,),
    ast.Add: (ast.Sub,),
    ast.Sub: (ast.Add,),
    ast.Mult: (ast.Div,),
    ast.Div: (ast.Mult,),
    ast.Pow: (ast.Mult,),
    ast.And: (ast.Or,),
    ast.Or: (ast.And,),
}
NAMES = {"min": "max", "max": "min", "any": "all", "all": "any", "inf": "0.0", "nan": "0.0"}


def changed(node, **fields):
    return ast.copy_location(type(node)(**dict(ast.iter_fields(node)) | fields), node)


def variants(node):
    """Yield wrong versions of one node."""
    match node:
        case ast.Compare(ops=ops):
            for at, op in enumerate(ops):
                for other in OPERATORS[type(op)]:
                    yield changed(node, ops=[*ops[:at], other(), *ops[at + 1 :]])
        case ast.BinOp(op=op) | ast.AugAssign(op=op) | ast.BoolOp(op=op):
            yield from (changed(node, op=other()) for other in OPERATORS.get(type(op), ()))
        case ast.UnaryOp(operand=inner) | ast.Call(func=ast.Name("abs"), args=[inner]):
            yield inner
        case ast.Call(func=ast.Name("min" | "max"), args=[_, _] as both):
            yield from (each for each in both if not isinstance(each, ast.Starred))
        case ast.Constant(bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(int(value)):
            yield from (ast.Constant(value + 1), ast.Constant(value - 1))
        case ast.Constant(float(value)):
            yield from map(ast.Constant, (value * 1.5, value / 1.5) if value else (1.0,))
        case ast.Name(name, ast.Load()) if name in NAMES:
            yield ast.parse(NAMES[name], mode="eval").body
    match node:
        case ast.BoolOp(values=values):
            for at in range(len(values)):
                rest = values[:at] + values[at + 1 :]
                yield changed(node, values=rest) if rest[1:] else rest[0]
        case ast.If() | ast.IfExp():
            yield from (changed(node, test=ast.Constant(value)) for value in (True, False))
        case ast.Assign() | ast.AugAssign() | ast.Expr(ast.Call()) | ast.Continue():
            yield ast.Pass()


def places(parent, scope="", lines=None):
    """Yield each node that runs, the name around it, its statement's lines, and a function to replace it.

    Outside functions the lines are None, as any test may depend on what runs at import.
    """
    for key, value in ast.iter_fields(parent):
        if key in ("annotation", "returns", "decorator_list", "bases"):
            continue
        for at, node in enumerate(value) if isinstance(value, list) else [(None, value)]:
            # `strict` only guards zip against a slip in the code.
            if not isinstance(node, ast.AST) or (isinstance(node, ast.keyword) and node.arg == "strict"):
                continue

            def put(new, key=key, value=value, at=at):
                setattr(parent, key, new) if at is None else value.__setitem__(at, new)

            inner = scope
            if isinstance(node, ast.FunctionDef):
                inner = node.name
            elif isinstance(node, (ast.Assign, ast.AnnAssign)) and not scope:
                inner = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
            own_lines = lines
            if isinstance(node, ast.arguments):
                own_lines = None
            elif isinstance(node, ast.FunctionDef) or (lines and isinstance(node, ast.stmt)):
                own_lines = range(node.lineno, node.end_lineno + 1)
            yield node, inner, own_lines, put
            yield from places(node, inner, own_lines)


def mutants(path, tree):
    """Change the tree into each mutant in turn, and yield that mutant's name and lines."""
    seen = Counter()
    for node, scope, lines, put in list(places(tree)):
        for variant in variants(node):
            before, after = (ast.unparse(each).splitlines()[0] for each in (node, variant))
            name = f"{path.stem}.{scope}: {before} -> {after}"
            seen[name] += 1
            put(variant)
            yield name + (f" #{seen[name]}" if seen[name] > 1 else ""), lines
        put(node)


class Importer:
    def __init__(self, codes):
        self.codes = codes

    def find_spec(self, name, path, target=None):
        return importlib.util.spec_from_loader(name, self) if name in self.codes else None

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        exec(self.codes[module.__name__], vars(module))


def imports(path):
    """Yield every name that a file may import as a module."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            module = f"{__package__}.{node.module}" if node.level else node.module
            yield from (module, *(f"{module}.{alias.name}" for alias in node.names))


def users(module, imported):
    """Return a module with all that import it, however indirectly. No other can notice its mutants."""
    found = {module}
    while more := {name for name in imported if imported[name] & found} - found:
        found |= more
    return found


def arguments_of(test):
    """Return the keyword arguments of each of a test's cases."""
    tables = [mark.args for mark in getattr(test, "pytestmark", ())]
    cases = []
    for rows in itertools.product(*(rows for _, rows in tables)):
        cases.append({})
        for (names, _), row in zip(tables, rows, strict=True):
            cases[-1] |= {names: row} if isinstance(names, str) else zip(names, row, strict=True)
    return cases


@dataclass(eq=False)
class Case:
    """One call of a test, and the lines that it runs in each file."""

    suite: str
    name: str
    index: int
    arguments: dict
    duration_s: float = 0.0
    lines: dict = field(default_factory=lambda: defaultdict(set))

    def run(self):
        getattr(sys.modules[self.suite], self.name)(**self.arguments)

    def run_reloaded(self):
        test = getattr(importlib.import_module(self.suite), self.name)
        test(**arguments_of(test)[self.index])

    def measure(self, filenames):
        def note(frame, event, argument):
            self.lines[frame.f_code.co_filename].add(frame.f_lineno)
            return note

        started_s = time.process_time()
        self.run()
        self.duration_s = time.process_time() - started_s
        sys.settrace(lambda frame, *_: note if frame.f_code.co_filename in filenames else None)
        self.run()
        sys.settrace(None)


def time_limit_s(cases):
    return TIME_LIMIT_S + 2 * sum(case.duration_s for case in cases)


def killer_in_fork(codes, cases):
    """Import these modules afresh, and return the first case that fails, or None."""
    RUNNING.value = 0
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, 1), f"something else ended the tests: {status}"
        return cases[RUNNING.value] if status else None
    signal.setitimer(signal.ITIMER_VIRTUAL, time_limit_s(cases))
    with suppress(BaseException):
        for name in codes:
            package, _, last = name.rpartition(".")
            del sys.modules[name]
            delattr(sys.modules[package], last)
        sys.meta_path.insert(0, Importer(codes))
        for at, case in enumerate(cases):
            RUNNING.value = at
            case.run_reloaded()
        os._exit(0)
    os._exit(1)


def killer_here(functions, code, cases):
    """Put a mutant's code into the module's live functions, and return the first case that fails, or None."""
    mutated = {(each.co_name, each.co_firstlineno): each for each in codes_within(code)}
    originals = {function: function.__code__ for function in functions}
    case = None
    try:
        for function, original in originals.items():
            function.__code__ = mutated.get((original.co_name, original.co_firstlineno), original)
        signal.setitimer(signal.ITIMER_VIRTUAL, time_limit_s(cases))
        for case in cases:
            case.run()
    except KeyboardInterrupt:
        raise
    except BaseException:  # pytest's failures are no Exception
        return case
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        for function, original in originals.items():
            function.__code__ = original
    return None


def codes_within(code):
    for each in code.co_consts:
        if isinstance(each, types.CodeType):
            yield each
            yield from codes_within(each)


def outcomes(module, codes, cases, skipped):
    """Return, for each of a module's mutants, whether it survives. Those in `skipped` are taken to."""
    filename = sys.modules[module].__file__
    path = Path(filename)
    functions = [
        each
        for each in FUNCTIONS
        if each.__code__.co_filename == filename and "<" not in each.__qualname__  # not nested
    ]
    # Its own tests first, the quick ones first, and each test's first cases before its later ones.
    cases.sort(key=lambda case: (path.stem not in case.suite, case.duration_s * (case.index + 1)))
    tree, survives = ast.parse(path.read_text()), {}
    for name, lines in mutants(path, tree):
        killer = None
        chosen = [case for case in cases if lines is None or not case.lines[filename].isdisjoint(lines)]
        if chosen and name not in skipped:
            code = compile(ast.fix_missing_locations(tree), filename, "exec")
            killer = lines and killer_here(functions, code, chosen)
            killer = killer or killer_in_fork(codes | {module: code}, chosen)
        survives[name] = not killer
        if killer:  # it is likely to kill the next mutant too
            cases.insert(0, cases.pop(cases.index(killer)))
    return survives


def give_up(*_):
    raise TimeoutError


def main(paths, recheck):
    for suite in HERE.glob("test_*.py"):
        importlib.import_module(f"{__package__}.{suite.stem}")
    files = {
        name: Path(module.__file__).resolve()
        for name, module in sys.modules.items()
        if name.startswith(("railloop.runtime.", f"{__package__}.")) and not hasattr(module, "__path__")
    }
    imported = {name: set(imports(path)) for name, path in files.items()}
    modules = {path: name for path in paths for name in files if files[name] == path.resolve()}
    filenames = {sys.modules[name].__file__ for name in modules.values()}
    FUNCTIONS.extend(each for each in gc.get_objects() if isinstance(each, types.FunctionType))
    gc.freeze()  # or each fork would copy the heap to collect it
    signal.signal(signal.SIGVTALRM, give_up)

    @cache
    def cases_of(suite):
        tests = {
            name: test
            for name, test in vars(sys.modules[suite]).items()
            if name.startswith("test_") and not hasattr(test, "long_run")
        }
        cases = [Case(suite, name, *each) for name in tests for each in enumerate(arguments_of(tests[name]))]
        for case in cases:
            case.measure(filenames)
        return cases

    failed = False
    for path in (path for path in paths if path.stem != "__init__"):
        module = modules[path]
        codes = {
            name: compile(files[name].read_text(), files[name], "exec") for name in users(module, imported)
        }
        left_out = OTHER_SUITES if path.parent.name == "core" else ()
        suites = [name for name in codes if ".test_" in name and not any(each in name for each in left_out)]
        cases = [case for suite in sorted(suites) for case in cases_of(suite)]
        lines = (HERE / "survivors" / f"{path.parent.name}.txt").read_text().splitlines()
        explained = [line for line in lines if line.startswith(f"{path.stem}.")]
        if broken := killer_in_fork(codes, cases):
            sys.exit(f"With no mutant in {path}, this test fails: {broken.suite}.{broken.name}")
        survives = outcomes(module, codes, cases, () if recheck else explained)
        survivors = [name for name in survives if survives[name]]
        problems = [f"unexplained: {name}" for name in survivors if name not in explained]
        problems += [f"no survivor: {name}" for name in explained if name not in survivors]
        killed, known = len(survives) - len(survivors), len(set(survivors) & set(explained))
        print(f"{path}: {len(survives)} mutants, {killed} killed, {known} explained", *problems, sep="\n")
        sys.stdout.flush()
        failed = failed or bool(problems)
    sys.exit(failed)


if __name__ == "__main__":
    main([Path(each) for each in sys.argv[1:] if each != "--recheck"], recheck="--recheck" in sys.argv)
