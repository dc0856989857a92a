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
kernel void embed_q4_k_gpu(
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
    const uint token_15 = workgroup.x;
    const uint v17 = token_15 * 4u;
    const uint v18 = *(const device uint*)(ids_ + int(v17));
    const uint v19 = v18 / 16u;
    const uint v20 = v19 * v1;
    const uint v21 = v20 * 2368u;
    const uint v22 = v18 % 16u;
    const uint v23 = v22 * 2u;
    const uint v24 = v21 + v23;
    const uint v25 = v21 + v22;
    const uint v26 = v22 * 4u;
    const uint v27 = v21 + v26;
    const uint v28 = token_15 * v4;
    const uint v29 = v28 * 4u;
    const uint block_31 = workgroup.y;
    const uint v32 = block_31 * 2368u;
    const uint v33 = v24 + v32;
    const float v34 = float(*(const device half*)(w_ + int(v33)));
    const uint v35 = v25 + v32;
    const uint v36 = v27 + v32;
    const float v37 = float(*(const device half*)(w_ + int(v33) + 32));
    const float v38 = v37 * -1.0f;
    const uint v39 = block_31 * 1024u;
    const uint v40 = v29 + v39;
    const uint v41 = lane % 4u;
    const uint v42 = v41 * 16u;
    const uint v43 = v35 + v42;
    const uint v44 = v41 * 32u;
    const uint v45 = v41 * 128u;
    const uint v46 = v40 + v45;
    const uint v47 = lane / 4u;
    const uint v48 = v44 + v47;
    const uint v49 = v47 * 4u;
    const uint v50 = v46 + v49;
    for (uint group_52 = 0u; group_52 < 2u; ++group_52) {
        const uint v53 = group_52 * 64u;
        const uint v54 = v43 + v53;
        const uint v55 = uint(*(const device char*)(w_ + int(v54) + 64));
        const float v56 = float(int(v55));
        const float v57 = v34 * v56;
        const uint v58 = group_52 * 128u;
        const uint v59 = uint(*(const device uchar*)(w_ + int(v54) + 192));
        const float v60 = float(v59);
        const float v61 = v38 * v60;
        const uint v62 = group_52 * 512u;
        const uint v63 = v48 + v58;
        const uint v64 = v63 / 4u;
        const uint v65 = v64 / 2u;
        const uint v66 = v65 * 64u;
        const uint v67 = v36 + v66;
        const uint v68 = v63 % 4u;
        const uint v69 = v67 + v68;
        const uint v70 = uint(*(const device uchar*)(w_ + int(v69) + 320));
        const uint v71 = v64 % 2u;
        const uint v72 = v71 * 4u;
        const uint v73 = v70 >> v72;
        const uint v74 = v73 & 15u;
        const float v75 = float(v74);
        const float v76 = v57 * v75;
        const float v77 = v76 + v61;
        const uint v78 = v50 + v62;
        *(device float*)(out_ + int(v78)) = v77;
    }
}
