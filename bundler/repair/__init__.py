"""Changes a fat binary: first a plan, which is data, and then a verified copy.

plan = plan_repair("libfoo.so", keep=["gfx90a"], rocm="6.3")
for change in plan.changes:
    print(change.bundle, change.edit)
apply_repair(plan, "libfoo-gfx90a.so")
"""

from .applying import apply_repair
from .edits import Edit
from .options import Progress, RepairError
from .planning import Change, RepairPlan, plan_repair
from .whole_packages import PackageRepair, repair_package

__all__ = [
    "Change",
    "Edit",
    "PackageRepair",
    "Progress",
    "RepairError",
    "RepairPlan",
    "apply_repair",
    "plan_repair",
    "repair_package",
]
