"""Turns a workflow on an options class into the public function."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, cast

from kinlocus.errors import FitError, InputError
from kinlocus.options.introspection import describe_options
from kinlocus.workflows.api.arguments import check_call, checked
from kinlocus.workflows.api.documentation import docstring, flags_note, public_signature
from kinlocus.workflows.api.notebook_bars import bars_in_notebook


def command[**Parameters, Options, Result](
    options_class: Callable[Parameters, Options],
) -> Callable[[Callable[[Options], Result]], Callable[Parameters, Result]]:
    """The decorated workflow takes the fields of `options_class` as its arguments.

    It receives them checked: paths as `Path`, a list wherever one is allowed, and the build by its standard name.
    """
    described, signature = describe_options(cast(type, options_class)), inspect.signature(options_class)

    def decorate(workflow: Callable[[Options], Result]) -> Callable[Parameters, Result]:
        @wraps(workflow)
        def public(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
            check_call(workflow.__name__, signature, args, kwargs)
            options: Any = options_class(*args, **kwargs)
            try:
                values = {option.name: checked(option, getattr(options, option.name)) for option in described}
                with bars_in_notebook():
                    return workflow(replace(options, **values))
            except (InputError, FitError) as error:
                if (note := flags_note(str(error), described)) and not hasattr(error, "__notes__"):
                    error.add_note(note)
                # The message says all, and a screen of our own frames would bury it.
                raise error.with_traceback(None) from None

        returns = inspect.signature(workflow).return_annotation
        public.__dict__["__signature__"] = public_signature(signature, described).replace(return_annotation=returns)
        public.__doc__ = docstring(inspect.getdoc(workflow) or "", described)
        return public

    return decorate
