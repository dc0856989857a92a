#include <metal_stdlib>
using namespace metal;

// Only fma fuses. With fast math, adding and subtracting a constant would no longer round.
#pragma STDC FP_CONTRACT OFF
#pragma clang fp contract(off)

struct Params {
    uint tokens_;
    uint rows_;
    uint blocks_;
    uint stride_;
};

[[max_total_threads_per_threadgroup(128)]]
kernel void embed_q6_k_gpu(
    const device uchar* w_ [[buffer(0)]],
    const device uchar* ids_ [[buffer(1)]],
    device uchar* out_ [[buffer(2)]],
    constant Params& params [[buffer(3)]],
    uint3 workgroup [[threadgroup_position_in_grid]],
    uint lane [[thread_index_in_threadgroup]])
{
    const uint v0 = params.tokens_;
    const uint v1 = params.blocks_;
    const uint v4 = params.stride_;
    const uint v15 = lane % 8u;
    const uint v16 = v15 * 16u;
    const uint v18 = v15 * 64u;
    const uint v20 = lane / 8u;
    const uint v21 = v16 + v20;
    const uint v22 = v20 * 4u;
    const uint v23 = v18 + v22;
    const uint token_25 = workgroup.x;
    const uint v26 = token_25 * 4u;
    const uint v27 = *(const device uint*)(ids_ + int(v26));
    const uint v28 = v27 / 16u;
    const uint v29 = v28 * v1;
    const uint v30 = v29 * 3360u;
    const uint v31 = v27 % 16u;
    const uint v32 = v31 * 2u;
    const uint v33 = v30 + v32;
    const uint v34 = v31 * 4u;
    const uint v35 = v30 + v34;
    const uint v36 = token_25 * v4;
    const uint v37 = v36 * 4u;
    const uint v38 = v16 + v30;
    const uint v39 = v38 + v31;
    const uint v40 = v23 + v37;
    const uint block_42 = workgroup.y;
    const uint v43 = block_42 * 3360u;
    const uint v44 = v33 + v43;
    const float v45 = float(*(const device half*)(w_ + int(v44)));
    const uint v46 = v35 + v43;
    const uint v47 = block_42 * 1024u;
    const uint v48 = v39 + v43;
    const uint v49 = v40 + v47;
    for (uint group_51 = 0u; group_51 < 2u; ++group_51) {
        const uint v52 = group_51 * 128u;
        const uint v53 = v48 + v52;
        const uint v54 = uint(*(const device char*)(w_ + int(v53) + 32));
        const float v55 = float(int(v54));
        const float v56 = v45 * v55;
        const uint v57 = group_51 * 512u;
        const uint v58 = v21 + v52;
        const uint v59 = v58 / 4u;
        const uint v60 = v59 / 2u;
        const uint v61 = v60 / 2u;
        const uint v62 = v60 % 2u;
        const uint v63 = v61 * 192u;
        const uint v64 = v62 * 64u;
        const uint v65 = v46 + v63;
        const uint v66 = v65 + v64;
        const uint v67 = v58 % 4u;
        const uint v68 = v66 + v67;
        const uint v69 = uint(*(const device uchar*)(w_ + int(v68) + 288));
        const uint v70 = v59 % 2u;
        const uint v71 = v70 * 4u;
        const uint v72 = v69 >> v71;
        const uint v73 = v72 & 15u;
        const uint v74 = v59 / 4u;
        const uint v75 = v74 * 192u;
        const uint v76 = v46 + v67;
        const uint v77 = v76 + v75;
        const uint v78 = uint(*(const device uchar*)(w_ + int(v77) + 416));
        const uint v79 = v59 % 4u;
        const uint v80 = v79 * 2u;
        const uint v81 = v78 >> v80;
        const uint v82 = v81 << 4u;
        const uint v83 = v82 & 48u;
        const uint v84 = v73 | v83;
        const uint v85 = v84 - 32u;
        const float v86 = float(int(v85));
        const float v87 = v56 * v86;
        const uint v88 = v49 + v57;
        *(device float*)(out_ + int(v88)) = v87;
    }
}
