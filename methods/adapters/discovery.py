"""Discovery of the methods that a user's file or directory defines."""

import inspect
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any

from eegboard._utils.code.code_dependencies import collect_code_dependencies, is_library_path
from eegboard._utils.code.object_hash import compute_object_hash, get_plain_globals
from eegboard._utils.code.user_modules import USER_MODULE_PREFIX, import_user_module, load_python_file, unwrap_function
from eegboard._utils.errors import InputError
from eegboard.methods.adapters.moabb_pipeline import build_pipeline_method
from eegboard.methods.adapters.objects import (
    ACCEPTED_FORMS,
    build_mapping_methods,
    build_object_method,
    convert_to_kebab_case,
    has_classifier_interface,
    is_torch_module,
)
from eegboard.methods.adapters.shape_arguments import takes_class_count
from eegboard.methods.contract import Method, get_signature

SUFFIXES = (".py", ".yml", ".yaml")
ENTRY_FILE_NAME = "method.py"
CALLABLE_FIELDS = ("fit", "precheck", "transform", "adapt_model")


@dataclass(frozen=True, eq=False)
class FileFunction:
    """A function of a method that a Python file defines.

    It is pickled as a reference, so a worker executes the whole file, as a script would, and finds the method again.
    """

    __wrapped__: Callable[..., Any]
    module_name: str
    method_index: int
    field_name: str

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.__wrapped__(*arguments, **keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        return _load_file_function, (self.module_name, self.method_index, self.field_name)


def load_file_methods(path: Path) -> list[Method]:
    """Return the methods of a Python file or of a directory's entry file, or the method of a MOABB pipeline file."""
    source = find_entry_file(path) if path.is_dir() else path
    if not source.is_file():
        raise InputError(f"There is no file {source}.")
    default_name = path.resolve().name if path.is_dir() else path.stem
    try:
        with _restore_environment():  # the file's changes are for its own worker, not for other methods' workers
            is_python = source.suffix.lower() == ".py"
            methods = _load_python_methods(source, default_name) if is_python else [_load_yaml_method(source)]
    except InputError as error:
        raise InputError(str(error) if str(source) in str(error) else f"{source}: {error}") from error
    except Exception as error:  # a pipeline's steps may raise any exception
        raise InputError(f"{source} cannot be loaded: {type(error).__name__}: {error}") from error
    return [replace(method, source=source, origin=str(path)) for method in methods]


def find_entry_file(directory: Path) -> Path:
    """Return the file that defines the method of `directory`: method.py, DIRECTORY.py or its only Python file."""
    for name in (ENTRY_FILE_NAME, f"{directory.resolve().name}.py"):
        if (directory / name).is_file():
            return directory / name
    paths = [path for path in directory.glob("*.py") if not path.name.startswith(("_", "."))]
    if len(paths) != 1:
        raise InputError(
            f"The directory {directory} has no {ENTRY_FILE_NAME}. Define or import the method in that file."
        )
    return paths[0]


def find_defining_file_method(value: Any) -> Method | None:
    """Return the method that `--method FILE` gives, if `value` was imported from FILE and has not been modified.

    Results of the file and of the imported object then share their folds and their row.
    """
    if isinstance(value, Method) and value.origin:
        return None
    running_files = {frame.f_code.co_filename for frame, _ in traceback.walk_stack(None)}
    for name, module in list(sys.modules.items()):
        file_name = vars(module).get("__file__") if isinstance(module, ModuleType) else None
        if not file_name or name == "__main__" or name.startswith(("eegboard.", USER_MODULE_PREFIX)):
            continue
        defines_value = any(item is value for item in vars(module).values())
        if defines_value and file_name not in running_files and not is_library_path(Path(file_name)):
            with suppress(InputError, TypeError):
                if file_method := _find_equal_method(build_object_method(value), module):
                    return file_method
    return None


def _find_equal_method(method: Method, module: ModuleType) -> Method | None:
    path = Path(str(module.__file__))
    local_names = [name for name in collect_code_dependencies(path).sources if name != module.__name__]
    imported_modules = {name: sys.modules[name] for name in [module.__name__, *local_names] if name in sys.modules}
    expected_hash = _hash_method_state(method, list(imported_modules.values()))
    try:
        for file_method in load_file_methods(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path):
            assert isinstance(file_method.fit, FileFunction)
            names = [file_method.fit.module_name, *list(imported_modules)[1:]]
            if _hash_method_state(file_method, [import_user_module(name) for name in names]) == expected_hash:
                return file_method
        return None
    finally:
        sys.modules.update(imported_modules)


def _hash_method_state(method: Method, modules: list[ModuleType]) -> str:
    functions = [getattr(method, name) for name in CALLABLE_FIELDS]
    functions = [function.__wrapped__ if isinstance(function, FileFunction) else function for function in functions]
    declared = [method.band, method.rate, method.priors, method.adapts, method.version]
    return compute_object_hash([functions, declared, list(map(get_plain_globals, modules))]).state_hash


@contextmanager
def _restore_environment() -> Iterator[None]:
    original_variables = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - original_variables.keys():
            del os.environ[name]
        os.environ.update(original_variables)


def _load_yaml_method(path: Path) -> Method:
    import yaml

    return build_pipeline_method(yaml.full_load(path.read_bytes()))


def _load_python_methods(path: Path, default_name: str) -> list[Method]:
    had_torch = "torch" in sys.modules
    module = load_python_file(path)
    if not had_torch and any(map(is_torch_module, _find_instances(vars(module)).values())):
        module = load_python_file(path)  # the first execution imported torch, and so drew unseeded weights
    methods = []
    for index, method in enumerate(_discover_methods(module, default_name)):
        functions: dict[str, Any] = {
            name: FileFunction(getattr(method, name), module.__name__, index, name)
            for name in CALLABLE_FIELDS
            if getattr(method, name)
        }
        methods.append(replace(method, **functions))
    return methods


def _load_file_function(module_name: str, method_index: int, field_name: str) -> FileFunction:
    method = _discover_methods(import_user_module(module_name), module_name)[method_index]
    return FileFunction(getattr(method, field_name), module_name, method_index, field_name)


def _discover_methods(module: ModuleType, default_name: str) -> list[Method]:
    """Return the methods that `module` defines or, if there are none, those that it imports from its directory."""
    values = {name: value for name, value in vars(module).items() if not name.startswith("_")}
    methods = _build_methods(values, {module.__name__}, default_name)
    methods = methods or _build_methods(values, _get_sibling_module_names(module), default_name)
    if not methods:
        raise InputError(f"it defines no method. It must hold {ACCEPTED_FORMS}.")
    return methods


def _get_sibling_module_names(module: ModuleType) -> set[str]:
    directory = Path(str(module.__file__)).parent
    names = set()
    for name, other_module in list(sys.modules.items()):
        file_name = vars(other_module).get("__file__") if isinstance(other_module, ModuleType) else None
        if file_name and file_name.startswith(f"{directory}{os.sep}") and not name.startswith("eegboard."):  # noqa: SIM102
            if not is_library_path(Path(file_name)):
                names.add(name)
    return names


def _build_methods(values: Mapping[str, Any], module_names: set[str], default_name: str) -> list[Method]:
    """Return the first kind in `values`: declared methods, functions of `train`, instances, a dictionary or a class.

    Functions and classes count only if a module in `module_names` defines them.
    """
    local_values = [value for value in values.values() if getattr(value, "__module__", "") in module_names]
    declared_methods = [
        value
        for value in values.values()
        if isinstance(value, Method) and unwrap_function(value.fit).__module__ in module_names
    ]
    functions = [value for value in local_values if inspect.isfunction(value) and _takes_training_set(value)]
    if declared_methods or functions:
        return [build_object_method(value) for value in declared_methods or functions]
    if isinstance(values.get("PIPELINE"), Mapping):
        return [build_pipeline_method(values["PIPELINE"])]
    if instances := _find_instances(values):
        names = {name: default_name if len(instances) == 1 else f"{default_name}-{name}" for name in instances}
        return [build_object_method(instance, names[name].replace("_", "-")) for name, instance in instances.items()]
    if dictionaries := [value for value in values.values() if _is_pipeline_dictionary(value)]:
        return [method for dictionary in dictionaries for method in build_mapping_methods(dictionary)]
    local_classes = [value for value in local_values if isinstance(value, type)]
    classes = [value for value in local_classes if is_torch_module(value) or has_classifier_interface(value)]
    if not classes:
        return []
    model_class = _select_model_class(classes)
    value = model_class if is_torch_module(model_class) else model_class()
    return [build_object_method(value, convert_to_kebab_case(model_class.__name__))]


def _is_pipeline_dictionary(value: Any) -> bool:
    if not isinstance(value, dict) or not value:
        return False
    return all(has_classifier_interface(item) and not isinstance(item, type) for item in value.values())


def _select_model_class(classes: list[type]) -> type:
    """Return the complete model. A file defines its building blocks first, so that is the last class with logits."""
    complete_classes = [
        value for value in classes if not is_torch_module(value) or "n_outputs" in get_signature(value).parameters
    ]
    if complete_classes:
        return complete_classes[-1]
    for value in classes:
        constructor_code = getattr(vars(value).get("__init__"), "__code__", None)
        used_names = {*getattr(constructor_code, "co_names", ()), *(base.__name__ for base in value.__bases__)}
        if takes_class_count(value) or any(part.__name__ in used_names for part in complete_classes):
            complete_classes.append(value)
    return (complete_classes or classes)[-1]


def _find_instances(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the classifiers, or else the torch modules, that are not part of another, by variable name."""
    objects = {
        name: value for name, value in values.items() if not name.startswith("_") and not isinstance(value, type)
    }
    instances = {name: value for name, value in objects.items() if has_classifier_interface(value)}
    parts = [part for instance in instances.values() for part in instance.get_params().values()]
    if not instances:
        instances = {name: value for name, value in objects.items() if is_torch_module(value) and [*value.parameters()]}
        parts = [part for instance in instances.values() for part in instance.modules() if part is not instance]
    return {name: instance for name, instance in instances.items() if not any(instance is part for part in parts)}


def _takes_training_set(function: Callable[..., Any]) -> bool:
    parameter = next(iter(get_signature(function).parameters.values()), None)
    return parameter is not None and (parameter.name == "train" or "TrainingSet" in str(parameter.annotation))
