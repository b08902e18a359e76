"""Hides the back end from `torch.compile`, which would trace its Python code where Gloo has C++."""

import sys
from types import FunctionType

from torch._C._dynamo import eval_frame

SKIP_WITH_CALLEES = eval_frame._FrameExecStrategy(eval_frame._FrameAction.SKIP, eval_frame._FrameAction.SKIP)


def hide_from_dynamo(package: str) -> None:
    """As `torch.compiler.disable` for every function and method of the package's loaded modules. That decorator would
    slow down each call, and import dynamo, which takes seconds."""
    for name, module in list(sys.modules.items()):
        if name.startswith(package + "."):
            for value in vars(module).values():
                if isinstance(value, type | FunctionType) and value.__module__ == name:
                    hide(value)


def hide(value: object) -> None:
    if isinstance(value, FunctionType):
        eval_frame.set_code_exec_strategy(value.__code__, SKIP_WITH_CALLEES)  # when it is called
        vars(value)["_torchdynamo_disable"] = True  # when its caller is traced
    elif isinstance(value, property):
        hide(value.fget)
    elif isinstance(value, type):
        for member in vars(value).values():
            if not isinstance(member, type):
                hide(member)
