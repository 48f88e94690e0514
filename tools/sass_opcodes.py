"""Writes gdbext/cuda/opcodes.tsv: compiles each probe for each architecture, and lists the opcodes that come out.

    python tools/sass_opcodes.py TOOLKIT/bin > gdbext/cuda/opcodes.tsv

A probe names the opcodes that it is for. Others in its code are left out, because a compiler that does not choose an
opcode says nothing about whether the GPU has it.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

TARGETS = [f"sm_{n}" for n in (75, 80, 86, 87, 89, 90, "90a", 100, "100a", "100f", "101a", "103a", 120, "120a", "121a")]
KERNEL = """.version 8.8
.target {target}
.address_size 64
.visible .entry probe(.param .u64 pointer, .param .u32 number) {{
  .reg .b64 a, g, d; .reg .b32 r<8>, s; .reg .pred p;
  ld.param.u64 a, [pointer]; cvta.to.global.u64 g, a;
  ld.global.v4.b32 {{r0, r1, r2, r3}}, [g]; ld.global.v4.b32 {{r4, r5, r6, r7}}, [g+16]; ld.global.b64 d, [g+32];
  mov.u32 s, %tid.x; add.u32 s, s, r7; setp.ne.u32 p, r6, 0;
  {body}
  st.global.v4.b32 [g], {{r0, r1, r2, r3}}; st.global.b64 [g+32], d;
}}
"""
ACC = "{r0,r1,r2,r3}"
PROBES = {
    "LDG STG EXIT": "",
    "LD ST": "ld.b32 r0, [d]; st.b32 [d+8], r1;",
    "LDS STS": "ld.volatile.shared.b32 r0, [s]; st.volatile.shared.b32 [s+8], r1;",
    "LDL STL": "st.local.b32 [d], r1; ld.local.b32 r0, [r2];",
    "ATOM ATOMG ATOMS": "atom.exch.b32 r0, [d], r1; atom.global.exch.b32 r2, [d], r1;atom.shared.exch.b32 r3, [s], r1;",
    "RED REDG": "red.global.add.u32 [d], s;",
    "BPT": "@p trap;",
    "BAR": "bar.sync 0;",
    "SHFL": "shfl.sync.idx.b32 r0, s, r1, 31, -1;",
    "MATCH": "match.any.sync.b32 r0, s, -1;",
    "REDUX": "redux.sync.add.u32 r0, s, -1;",
    "LDGSTS": "cp.async.ca.shared.global [s], [d], 16;",
    "LDSM": f"ldmatrix.sync.aligned.m8n8.x4.shared.b16 {ACC}, [s];",
    "STSM": f"stmatrix.sync.aligned.m8n8.x4.shared.b16 [s], {ACC};",
    "HMMA": f"mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {ACC}, {{r4,r5}}, {{r6}}, {ACC};",
    "IMMA": "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {r0,r1}, {r4}, {r6}, {r0,r1};",
    "DMMA": "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {d,a}, {d}, {d}, {d,d};",
    "QMMA": f"mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32 {ACC}, {{r4,r5,r6,r7}}, {{r6,r7}}, {ACC};",
    "HGMMA": f"wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {ACC}, d, d, p, 1, 1, 0, 0;"
    "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;",
    "UTCHMMA": "tcgen05.mma.cta_group::1.kind::f16 [r0], d, d, r1, p;",
    "LDTM": "tcgen05.ld.sync.aligned.32x32b.x1.b32 {r0}, [r1];",
    "STTM": "tcgen05.st.sync.aligned.32x32b.x1.b32 [r1], {r0};",
    "UBLKCP": "cp.async.bulk.global.shared::cta.bulk_group [d], [r0], 16;",
    "UTMALDG": "cp.async.bulk.tensor.1d.shared::cta.global.mbarrier::complete_tx::bytes [r0], [d, {r1}], [r2];",
    "UTMASTG": "cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [d, {r1}], [r0];",
    "SYNCS": "mbarrier.arrive.shared.b64 d, [s];",
    "ELECT": "elect.sync r0|p, -1; selp.b32 r1, r2, r3, p;",
}


def opcodes(tools: Path, target: str, body: str, folder: Path) -> set[str]:
    source, cubin = folder / "probe.ptx", folder / "probe.cubin"
    source.write_text(KERNEL.format(target=target, body=body))
    if subprocess.run([tools / "ptxas", f"-arch={target}", source, "-o", cubin], capture_output=True).returncode:
        return set()
    return set(re.findall(r"\*/\s+(?:@\S+ )?([A-Z][A-Z0-9_]+)", output(tools / "nvdisasm", "-c", cubin)))


def output(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def main(tools: Path) -> None:
    release = re.findall(r"release ([\d.]+)", output(tools / "ptxas", "--version"))[0]
    print(f"# Written by tools/sass_opcodes.py: the targets for which ptxas {release} writes each opcode.")
    print(f"# Tried: {' '.join(TARGETS)}.\nopcode\tarchitectures")
    with tempfile.TemporaryDirectory() as folder:
        for names, body in PROBES.items():
            written = {target: opcodes(tools, target, body, Path(folder)) for target in TARGETS}
            for name in names.split():
                if not (targets := [target for target in TARGETS if name in written[target]]):
                    sys.exit(f"no target has {name}: mend its probe")
                print(name, " ".join(targets), sep="\t", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
