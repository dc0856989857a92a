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
    const uint v14 = lane % 4u;
    const uint v15 = v14 * 16u;
    const uint v16 = v14 * 32u;
    const uint v17 = v14 * 128u;
    const uint v19 = lane / 4u;
    const uint v20 = v16 + v19;
    const uint v21 = v19 * 4u;
    const uint v22 = v17 + v21;
    const uint token_24 = workgroup.x;
    const uint v25 = token_24 * 4u;
    const uint v26 = *(const device uint*)(ids_ + int(v25));
    const uint v27 = v26 / 16u;
    const uint v28 = v27 * v1;
    const uint v29 = v28 * 2368u;
    const uint v30 = v26 % 16u;
    const uint v31 = v30 * 2u;
    const uint v32 = v29 + v31;
    const uint v33 = v30 * 4u;
    const uint v34 = v29 + v33;
    const uint v35 = token_24 * v4;
    const uint v36 = v35 * 4u;
    const uint v37 = v15 + v29;
    const uint v38 = v37 + v30;
    const uint v39 = v22 + v36;
    const uint block_41 = workgroup.y;
    const uint v42 = block_41 * 2368u;
    const uint v43 = v32 + v42;
    const float v44 = float(*(const device half*)(w_ + int(v43)));
    const uint v45 = v34 + v42;
    const float v46 = float(*(const device half*)(w_ + int(v43) + 32));
    const float v47 = v46 * -1.0f;
    const uint v48 = block_41 * 1024u;
    const uint v49 = v38 + v42;
    const uint v50 = v39 + v48;
    for (uint group_52 = 0u; group_52 < 2u; ++group_52) {
        const uint v53 = group_52 * 64u;
        const uint v54 = v49 + v53;
        const uint v55 = uint(*(const device char*)(w_ + int(v54) + 64));
        const float v56 = float(int(v55));
        const float v57 = v44 * v56;
        const uint v58 = group_52 * 128u;
        const uint v59 = uint(*(const device uchar*)(w_ + int(v54) + 192));
        const float v60 = float(v59);
        const float v61 = v47 * v60;
        const uint v62 = group_52 * 512u;
        const uint v63 = v20 + v58;
        const uint v64 = v63 / 4u;
        const uint v65 = v64 / 2u;
        const uint v66 = v65 * 64u;
        const uint v67 = v45 + v66;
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
