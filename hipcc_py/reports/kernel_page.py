"""Shows one kernel in full: its arguments, what limits its occupancy, and its instructions."""

import os
from collections.abc import Sequence

from hipcc_py.bundler.base.errors import printable
from hipcc_py.bundler.report.kernel_details import KernelDetails

from . import report
from .cells import Column, Styled, encodable


def print_kernel(details: KernelDetails, instructions: Sequence[str]) -> None:
    kernel = details.kernel
    report.line(Styled(printable(kernel.name), "bold"), f"  {printable(kernel.target)}, in {printable(kernel.file)}")
    rows = [["Symbol", printable(kernel.mangled)]]
    if kernel.source_file:
        rows.append(["Source", f"{printable(os.path.normpath(kernel.source_file))}:{kernel.source_line}"])
    if kernel.vgprs is not None:
        spills = f"{kernel.vgpr_spills or 0} vector and {kernel.sgpr_spills or 0} scalar spilled"
        rows += [
            ["Code", f"{kernel.size} bytes"],
            ["Registers", f"{kernel.vgprs} VGPRs, {kernel.agprs or 0} AGPRs, {kernel.sgprs} SGPRs; {spills}"],
            ["Memory", f"{kernel.lds} bytes of LDS per workgroup, {kernel.scratch} of scratch per work-item"],
            ["Workgroup", f"up to {kernel.max_workgroup_size} work-items, in wavefronts of {kernel.wavefront_size}"],
        ]
    if details.limited_by:
        others = (f"{each} {n}" for each, n in details.occupancy_bounds.items() if each not in details.limited_by)
        rows.append(["Occupancy", f"{kernel.occupancy} per SIMD, limited by {' and '.join(details.limited_by)}"])
        rows.append(["Others allow", ", ".join(others)])
    report.table([Column(""), Column("", wraps=True)], rows)
    if details.arguments:
        report.line()
        columns = [Column("Offset", numeric=True), Column("Size", numeric=True), Column("Kind"), Column("Name")]
        report.table(columns, [[printable(str(field)) for field in each] for each in details.arguments])
    print("".join(f"\n{encodable(printable(each.expandtabs()))}" for each in instructions))
