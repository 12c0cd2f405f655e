"""haystack.py FILE

Writes a program of seven kernels and over 1,000 lines for launch.py. Deep in kernel `test` it asks
whether `v != v`.
"""
import random
import sys

random.seed(5)
HEAD = """// range: 4096 / 64
// options: -DGAIN=0.5f -cl-mad-enable
// arg: where(arange(4096) == 2345, nan, linspace(0, 1, 4096)).astype(float32)
// arg: linspace(1, 2, 4096, dtype=float32)
// arg: zeros(4096, float32)
// arg: int32(4096)
#define MIX(a, b) ((a) * GAIN + (b) * (1.0f - GAIN))
typedef struct { float low, high; } Bounds;
__constant float TAPS[4] = {0.125f, 0.25f, 0.5f, 0.125f};

float sanitise(float v, Bounds bounds)
{
    float fallback = bounds.low;
    if (v != v)
        return fallback;
    return v + bounds.high;
}
"""


def body(count: int, helpers: range, middle: str = "") -> str:
    lines = []
    for n in range(1, count + 1):
        a, b = f"t{n - 1}", f"t{random.randrange(n)}"
        lines.append(random.choice([
            f"    float t{n} = MIX({a}, {b});",
            f"    float t{n} = {a} * 0.75f + TAPS[{n % 4}];",
            f"    float t{n} = {a};\n    for (int k = 0; k < 4; k++)\n        t{n} += TAPS[k] * 0.01f;",
            f"    float t{n} = {a} * 0.5f;\n    if (n > {n}) {{\n        t{n} += 0.25f;\n    }}",
            f"    float t{n} = stage{random.choice(helpers)}({a}, n);" if helpers else f"    float t{n} = {a} - 0.1f;",
        ]))
        if middle and n == count // 2:
            lines.append(middle.replace("T", f"t{n}"))
    return "\n".join(lines)


text = HEAD
for h in range(24):
    text += f"\nfloat stage{h}(float t0, int n)\n{{\n{body(8, range(h // 2))}\n    return t8;\n}}\n"
for name in ["blur", "scale", "fold", "test", "warp", "blend", "tone"]:
    planted = "    Bounds bounds = {0.0f, 1.0f};\n    T += sanitise(in[i], bounds);" if name == "test" else ""
    text += f"""
__kernel void {name}(__global const float *in, __global const float *weights, __global float *out, int n)
{{
    int i = get_global_id(0);
    if (i >= n)
        return;
    float t0 = weights[i];
{body(36, range(24), planted)}
    out[i] = t36;
}}
"""
with open(sys.argv[1], "w") as file:
    file.write(text)
