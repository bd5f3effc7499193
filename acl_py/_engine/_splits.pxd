from acl_py._engine._blocking cimport CacheRoom, Share
from acl_py._engine._plan cimport Plan
from acl_py._engine._product cimport Product
from acl_py._ukernels._isa cimport Machine


# Both take a plan whose blocks were chosen for the whole product.
cdef double time_alone(const Plan* plan, const Product* product, const Machine* machine) noexcept nogil
cdef Share choose_split(
    Plan* plan, const Product* product, const Machine* machine, const CacheRoom* caches
) noexcept nogil
