from acl_py.runtime._kernel import Kernel

class OffsetContributionKernel(Kernel):
    @classmethod
    def validate(
        cls, mm_result: object, vector_sum_col: object, vector_sum_row: object, k: int, a_offset: int, b_offset: int
    ) -> None: ...
    def configure(
        self, mm_result: object, vector_sum_col: object, vector_sum_row: object, k: int, a_offset: int, b_offset: int
    ) -> None: ...
