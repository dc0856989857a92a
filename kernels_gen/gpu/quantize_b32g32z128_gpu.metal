#include <metal_stdlib>
using namespace metal;

// Only fma fuses. With fast math, adding and subtracting a constant would no longer round.
#pragma STDC FP_CONTRACT OFF
#pragma clang fp contract(off)

struct Params {
    uint tokens_;
    uint blocks_;
    uint stride_;
    uint panel_tokens_;
};

[[max_total_threads_per_threadgroup(32)]]
kernel void quantize_b32g32z128_gpu(
    const device uchar* x_ [[buffer(0)]],
    device uchar* panel_ [[buffer(1)]],
    constant Params& params [[buffer(2)]],
    uint3 workgroup [[threadgroup_position_in_grid]],
    uint simdgroup [[simdgroup_index_in_threadgroup]],
    uint member [[thread_index_in_simdgroup]])
{
    const uint lane = simdgroup * 32u + member;
    const uint v0 = params.tokens_;
    const uint v1 = params.blocks_;
    const uint v2 = params.stride_;
    const uint v3 = params.panel_tokens_;
    const uint v20 = lane < 1u ? 1u : 0u;
    const uint token_22 = workgroup.x;
    const uint v23 = token_22 * 40u;
    const uint v24 = token_22 * v2;
    const uint v25 = v24 * 4u;
    const uint block_27 = workgroup.y;
    const uint v28 = block_27 * v3;
    const uint v29 = v28 * 40u;
    const uint v30 = v23 + v29;
    const uint v31 = block_27 * 128u;
    const uint v32 = v25 + v31;
    const float v33 = *(const device float*)(x_ + int(v32) + 4 * int(lane));
    const uint v34 = as_type<uint>(v33);
    const uint v35 = v34 & 0x7fffffffu;
    const uint v36 = max(v35, 0x1e3ce508u);
    const uint v37 = simd_shuffle_xor(v36, ushort(1));
    const uint v38 = uint(max(int(v36), int(v37)));
    const uint v39 = simd_shuffle_xor(v38, ushort(2));
    const uint v40 = uint(max(int(v38), int(v39)));
    const uint v41 = simd_shuffle_xor(v40, ushort(4));
    const uint v42 = uint(max(int(v40), int(v41)));
    const uint v43 = simd_shuffle_xor(v42, ushort(8));
    const uint v44 = uint(max(int(v42), int(v43)));
    const uint v45 = simd_shuffle_xor(v44, ushort(16));
    const uint v46 = uint(max(int(v44), int(v45)));
    const float v47 = as_type<float>(v46);
    const float v48 = v47 * 0.007874016f;
    const float v49 = precise::divide(127.0f, v47);
    if (v20 != 0u) *(device float*)(panel_ + int(v30) + 32) = v48;
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    const float v52 = v33 * v49;
    const uint v53 = as_type<uint>(v52);
    const uint v54 = v53 & 0x7fffffffu;
    const float v55 = as_type<float>(v54);
    const float v56 = v55 < 2.1474836e+09f ? v52 : 0.0f;
    const uint v57 = uint(int(rint(v56)));
    const uint v58 = v52 < -2.1474835e+09f ? 0x80000000u : v57;
    const uint v59 = 2.1474835e+09f < v52 ? 0x7fffffffu : v58;
    *(device char*)(panel_ + int(v30) + 1 * int(lane)) = char(v59);
    const uint v61 = simd_shuffle_xor(v59, ushort(1));
    const uint v62 = v59 + v61;
    const uint v63 = simd_shuffle_xor(v62, ushort(2));
    const uint v64 = v62 + v63;
    const uint v65 = simd_shuffle_xor(v64, ushort(4));
    const uint v66 = v64 + v65;
    const uint v67 = simd_shuffle_xor(v66, ushort(8));
    const uint v68 = v66 + v67;
    const uint v69 = simd_shuffle_xor(v68, ushort(16));
    const uint v70 = v59 * 0xffffff80u;
    const uint v71 = v61 * 0xffffff80u;
    const uint v72 = v70 + v71;
    const uint v73 = v63 * 0xffffff80u;
    const uint v74 = v72 + v73;
    const uint v75 = v65 * 0xffffff80u;
    const uint v76 = v74 + v75;
    const uint v77 = v67 * 0xffffff80u;
    const uint v78 = v76 + v77;
    const uint v79 = v69 * 0xffffff80u;
    const uint v80 = v78 + v79;
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    if (v20 != 0u) *(device uint*)(panel_ + int(v30) + 36) = v80;
}
