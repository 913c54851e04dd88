import os
import pickle

import numpy as np
import pytest

from eegboard import InputError
from eegboard.datasets.builtin.things.restricted_pickle import read_pickled_arrays


def test_pickle_that_calls_function_is_rejected_without_calling_it(tmp_path):
    class DirectoryCreator:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "created"),)

    np.save(tmp_path / "calls.npy", {"times": DirectoryCreator()})
    with pytest.raises(InputError, match=r"calls\.npy.*would call \w+\.mkdir"):
        read_pickled_arrays(tmp_path / "calls.npy", "times")
    assert not (tmp_path / "created").exists()


def test_arrays_pickled_by_numpy_1_and_2_are_read(tmp_path):
    arrays = {
        "fortran": np.asfortranarray(np.arange(6.0).reshape(2, 3)),
        "big_endian": np.arange(3, dtype=">i4"),
        "scalars": [np.str_("Oz"), "Pz"],
        "objects": np.array(["a", "bc"], dtype=object),
    }
    np.save(tmp_path / "numpy2.npy", arrays)
    header = (tmp_path / "numpy2.npy").read_bytes()[:128]
    numpy1_pickle = pickle.dumps(np.array(arrays), 3).replace(b"numpy._core", b"numpy.core")
    (tmp_path / "numpy1.npy").write_bytes(header + numpy1_pickle)
    for file_name in ("numpy1.npy", "numpy2.npy"):
        for actual, expected in zip(read_pickled_arrays(tmp_path / file_name, *arrays), arrays.values(), strict=True):
            np.testing.assert_array_equal(actual, expected)
