import pytest
from downstream import ACL, call, load_caller

import acl_py


@pytest.fixture(scope="session")
def api():
    return load_caller("caller")


@pytest.fixture(scope="session")
def later():
    return load_caller("later_caller")


@pytest.fixture(params=["plain", "packed", "borrowed"])
def form(request, api):
    """Turns a matrix into one of the three kinds of b."""
    owned, borrowed = [], []

    def convert(b):
        if request.param == "plain":
            return b
        if request.param == "packed":
            status, handle = call(api.pack, b)
            owned.append(handle)
        else:
            borrowed.append(acl_py.pack(b))
            status, handle = api.packed_borrow(borrowed[-1])
        assert status == ACL.OK
        return handle

    yield convert
    for handle in owned:
        api.packed_free(handle)
