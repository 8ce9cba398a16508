"""Breaks the given files in one small way at a time, and checks that the tests in this folder notice.

Mutants live only in memory, each in a fork. The tests are called directly, so they can use no fixtures.
A mutant that survives must be explained in survivors/NAME.txt, where NAME is its file's folder.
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
from collections import Counter
from contextlib import suppress
from functools import cache
from multiprocessing import RawValue
from pathlib import Path

HERE = Path(__file__).parent
SLOW_SUITES = ("hydraulic", "maglev")  # left out for the core, which has tests of its own
TIME_LIMIT_S = 2  # of processor time, beyond what the tests take; a mutant that loops for ever is killed
RUNNING = RawValue("i")  # which test a fork has reached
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
            yield from both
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
    for field, value in ast.iter_fields(parent):
        if field in ("annotation", "returns", "decorator_list", "bases"):
            continue
        for at, node in enumerate(value) if isinstance(value, list) else [(None, value)]:
            # `strict` only guards zip against a slip in the code.
            if not isinstance(node, ast.AST) or (isinstance(node, ast.keyword) and node.arg == "strict"):
                continue

            def put(new, field=field, value=value, at=at):
                setattr(parent, field, new) if at is None else value.__setitem__(at, new)

            inner = scope
            if isinstance(node, ast.FunctionDef):
                inner = node.name
            elif isinstance(node, (ast.Assign, ast.AnnAssign)) and not scope:
                inner = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
            own_lines = lines
            if isinstance(node, ast.FunctionDef) or (lines and isinstance(node, ast.stmt)):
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


def run_test(module, name):
    test = getattr(importlib.import_module(module), name)
    tables = [mark.args for mark in getattr(test, "pytestmark", ())]
    for rows in itertools.product(*(rows for _, rows in tables)):
        arguments = {}
        for (names, _), row in zip(tables, rows, strict=True):
            arguments |= {names: row} if isinstance(names, str) else zip(names, row, strict=True)
        test(**arguments)


def lines_run(path, test):
    """Return the lines of a file that a test runs."""
    lines = set()

    def note(frame, event, argument):
        lines.add(frame.f_lineno)
        return note

    sys.settrace(lambda frame, *_: note if frame.f_code.co_filename == path else None)
    try:
        run_test(*test)
    finally:
        sys.settrace(None)
    return lines


@cache
def duration_s(test):
    started_s = time.process_time()
    run_test(*test)
    return time.process_time() - started_s


def failing_test(codes, tests):
    """Return the first test that fails with these modules, or None."""
    RUNNING.value = 0
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, 1, -signal.SIGVTALRM), f"something else ended the tests: {status}"
        return tests[RUNNING.value] if status else None
    signal.setitimer(signal.ITIMER_VIRTUAL, TIME_LIMIT_S + 2 * sum(map(duration_s, tests)))
    with suppress(BaseException):
        for name in codes:
            package, _, last = name.rpartition(".")
            del sys.modules[name]
            delattr(sys.modules[package], last)
        sys.meta_path.insert(0, Importer(codes))
        for at, test in enumerate(tests):
            RUNNING.value = at
            run_test(*test)
        os._exit(0)
    os._exit(1)


def outcomes(path, files, imported):
    """Return, for each of a file's mutants, whether it survives."""
    module = next(name for name in files if files[name] == path.resolve())
    codes = {name: compile(files[name].read_text(), files[name], "exec") for name in users(module, imported)}
    left_out = SLOW_SUITES if path.parent.name == "core" else ()
    suites = [name for name in codes if ".test_" in name and not any(slow in name for slow in left_out)]
    tests = [(suite, name) for suite in suites for name in vars(sys.modules[suite]) if name[:5] == "test_"]
    tests = [test for test in tests if not hasattr(getattr(sys.modules[test[0]], test[1]), "long_run")]
    tests.sort(key=lambda test: (path.stem not in test[0], duration_s(test)))
    covered = {test: lines_run(sys.modules[module].__file__, test) for test in tests}
    if failed := failing_test(codes, tests):
        sys.exit(f"With no mutant in {path}, this test fails: {'.'.join(failed)}")
    tree, survives = ast.parse(path.read_text()), {}
    for name, lines in mutants(path, tree):
        chosen = [test for test in tests if lines is None or not covered[test].isdisjoint(lines)]
        mutated = codes | {module: compile(ast.fix_missing_locations(tree), path, "exec")}
        killer = failing_test(mutated, chosen) if chosen else None
        survives[name] = not killer
        if killer:  # it is likely to kill the next mutant too
            tests.insert(0, tests.pop(tests.index(killer)))
    return survives


def main(paths):
    for suite in HERE.glob("test_*.py"):
        importlib.import_module(f"{__package__}.{suite.stem}")
    files = {
        name: Path(module.__file__).resolve()
        for name, module in sys.modules.items()
        if name.startswith(("railloop.runtime.", f"{__package__}.")) and not hasattr(module, "__path__")
    }
    imported = {name: set(imports(path)) for name, path in files.items()}
    gc.freeze()  # or each fork would copy the heap to collect it
    failed = False
    for path in (path for path in paths if path.stem != "__init__"):
        survives = outcomes(path, files, imported)
        survivors = [name for name in survives if survives[name]]
        lines = (HERE / "survivors" / f"{path.parent.name}.txt").read_text().splitlines()
        explained = [line for line in lines if line.startswith(f"{path.stem}.")]
        problems = [f"unexplained: {name}" for name in survivors if name not in explained]
        problems += [f"no survivor: {name}" for name in explained if name not in survivors]
        killed, known = len(survives) - len(survivors), len(set(survivors) & set(explained))
        print(f"{path}: {len(survives)} mutants, {killed} killed, {known} explained", *problems, sep="\n")
        sys.stdout.flush()
        failed = failed or bool(problems)
    sys.exit(failed)


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
