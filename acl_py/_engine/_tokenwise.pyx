"""Shares the rows of a norm, a gate or a rotary embedding among threads."""

from acl_py._engine._floats cimport start_of_row
from acl_py._ukernels._isa cimport machine
from acl_py._ukernels._transformer cimport acl_transformer_loops, transformer_loops_of
from acl_py.runtime._crew cimport Crew, crew_dismiss, crew_fail, crew_hire, threads_worth
from acl_py.runtime._durations cimport POLLS_MICROSECONDS
from acl_py.runtime._integers cimport ceil_div
from acl_py.runtime._scheduler cimport schedule_each
from acl_py.runtime._status cimport NOT_FINITE, OK
from acl_py.runtime._window cimport Extent, Span


cdef enum:
    VALUES_PER_MICROSECOND = 3000  # roughly, on one core
    VALUES_PER_PART = 8192

cdef struct Run:
    const Tokenwise* job
    const acl_transformer_loops* loops
    Crew crew


cdef void _normalize_rows(Run* run, Span rows) noexcept nogil:
    cdef const Tokenwise* job = run.job
    cdef acl_norm norm = job.norm
    cdef Py_ssize_t row
    for row in range(rows.start, rows.end):
        norm.x = start_of_row(&job.x, row)
        norm.residual = <char*>start_of_row(&job.other, row) if job.other.data else NULL
        norm.out = <char*>start_of_row(&job.out, row)
        if not run.loops.normalize(&norm):
            crew_fail(&run.crew, NOT_FINITE)
            return


cdef void _gate_rows(Run* run, Span rows) noexcept nogil:
    cdef const Tokenwise* job = run.job
    cdef Py_ssize_t row
    for row in range(rows.start, rows.end):
        run.loops.gate(
            job.curve, start_of_row(&job.x, row), start_of_row(&job.other, row), <char*>start_of_row(&job.out, row),
            job.width,
        )


cdef void _turn_rows(Run* run, Span rows) noexcept nogil:
    cdef const Tokenwise* job = run.job
    cdef acl_turn turn = job.turn
    cdef Py_ssize_t row
    for row in range(rows.start, rows.end):
        turn.heads = <char*>start_of_row(&job.out, row)
        turn.cosines = start_of_row(&job.other, row)
        turn.sines = turn.cosines + job.sines_at
        run.loops.turn_pairs(&turn)


cdef void _run_part(void* argument, const Extent* window, int thread_id, int team_size) noexcept nogil:
    cdef Run* run = <Run*>argument
    if run.job.kind == NORM:
        _normalize_rows(run, window.spans[0])
    elif run.job.kind == GATE:
        _gate_rows(run, window.spans[0])
    else:
        _turn_rows(run, window.spans[0])


cdef double tokenwise_microseconds(const Tokenwise* job) noexcept nogil:
    return <double>job.out.rows * job.width / <double>VALUES_PER_MICROSECOND


cdef Status run_tokenwise(const Tokenwise* job, int threads, bint polls_signals) noexcept nogil:
    cdef double microseconds = tokenwise_microseconds(job)
    cdef Extent window
    cdef Run run
    if job.out.rows == 0 or job.width == 0:
        return OK
    run.job = job
    run.loops = transformer_loops_of(machine().isa)
    window.ndim = 1
    window.spans[0] = Span(0, job.out.rows, ceil_div(VALUES_PER_PART, job.width))
    crew_hire(&run.crew, threads_worth(microseconds, threads), polls_signals and microseconds > POLLS_MICROSECONDS)
    schedule_each(&run.crew, &window, _run_part, &run)
    return crew_dismiss(&run.crew)
