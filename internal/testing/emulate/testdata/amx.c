// Stands in for the AMX instructions that kernels use, as Intel's Software Developer's Manual describes them. It is part of
// rom.S, and so has no data and no library: its state lies at the address TILES.

typedef unsigned char u8;
typedef unsigned long u64;

enum { COUNT = 8, MOST_ROWS = 16, MOST_BYTES = 64, WIDTHS = 16, HEIGHTS = 48, RIP = 16 };

struct unit {
	u8 config[64]; // whose first byte, the palette, is 0 until the tiles are configured
	u8 tiles[COUNT][MOST_ROWS][MOST_BYTES];
};

#define unit ((struct unit *)TILES)

static int width(int tile) { return unit->config[WIDTHS + 2 * tile]; }
static int height(int tile) { return unit->config[HEIGHTS + tile]; }
static int usable(int tile) { return unit->config[0] && tile < COUNT && height(tile) && width(tile) % 4 == 0; }

static void fill(u8 *to, const u8 *from, int bytes) {
	for (int i = 0; i < bytes; i++)
		to[i] = from ? from[i] : 0;
}

static int configure(const u8 *config) {
	if (config[0] != 1)
		return 0;
	for (int i = 1; i < 64; i++) {
		int is_width = i >= WIDTHS && i < WIDTHS + 2 * COUNT && i % 2 == 0, is_height = i >= HEIGHTS && i < HEIGHTS + COUNT;
		if (config[i] > (is_width ? MOST_BYTES : is_height ? MOST_ROWS : 0))
			return 0;
		if (is_height && !config[i] != !config[WIDTHS + 2 * (i - HEIGHTS)])
			return 0;
	}
	fill(unit->config, config, sizeof unit->config);
	fill((u8 *)unit->tiles, 0, sizeof unit->tiles);
	return 1;
}

static int tdpbsud(int sums, int signeds, int unsigneds) {
	if (!usable(sums) || !usable(signeds) || !usable(unsigneds) || sums == signeds || sums == unsigneds || signeds == unsigneds)
		return 0;
	if (height(sums) != height(signeds) || width(sums) != width(unsigneds) || width(signeds) != 4 * height(unsigneds))
		return 0;
	for (int m = 0; m < height(sums); m++)
		for (int n = 0; n < width(sums) / 4; n++) {
			unsigned sum = 0;
			for (int k = 0; k < width(signeds); k++)
				sum += (signed char)unit->tiles[signeds][m][k] * unit->tiles[unsigneds][k / 4][4 * n + k % 4];
			((unsigned *)unit->tiles[sums][m])[n] += sum;
		}
	return 1;
}

static int move_tile(int tile, u8 *at, u64 pitch, int stores) {
	if (!usable(tile))
		return 0;
	for (int row = 0; row < height(tile); row++, at += pitch)
		if (stores)
			fill(at, unit->tiles[tile][row], width(tile));
		else
			fill(unit->tiles[tile][row], at, width(tile));
	return 1;
}

// run_amx carries out the instruction at regs[RIP] and steps past it, or returns 0 where a CPU with AMX would fault too.
// The other registers are in the order of their numbers.
__attribute__((used)) static int run_amx(u64 *regs) {
	enum { NONE = 0, F3 = 2, F2 = 3 };
	const u8 *op = (u8 *)regs[RIP], *next = op + 5;
	if (op[0] != 0xc4 || (op[1] & 0x1f) != 2 || op[2] & 0x84) // VEX.128.0F38.W0
		return 0;
	int prefix = op[2] & 3, vvvv = ~op[2] >> 3 & 15, mod = op[4] >> 6;
	int reg = (op[4] >> 3 & 7) | (~op[1] >> 4 & 8), rm = (op[4] & 7) | (~op[1] >> 2 & 8);
	int has_sib = mod != 3 && (rm & 7) == 4;
	u64 pitch = 0;
	if (has_sib) {
		int index = (*next >> 3 & 7) | (~op[1] >> 3 & 8);
		pitch = index == 4 ? 0 : regs[index] << (*next >> 6);
		rm = (rm & 8) | (*next++ & 7);
	}
	if (mod == 0 && (rm & 7) == 5) // no kernel has an address without a base
		return 0;
	u8 *at = (u8 *)regs[rm] + (mod == 1 ? *(signed char *)next : mod == 2 ? *(int *)next : 0);
	next += mod == 1 ? 1 : mod == 2 ? 4 : 0;

	int done = 0;
	if (op[3] == 0x5e && prefix == F3 && mod == 3) {
		done = tdpbsud(reg, rm, vvvv);
	} else if (vvvv != 0) {
	} else if (op[3] == 0x4b && (prefix == F2 || prefix == F3) && has_sib) {
		done = move_tile(reg, at, pitch, prefix == F3);
	} else if (op[3] == 0x49 && prefix == F2 && mod == 3 && rm == 0 && usable(reg)) {
		fill((u8 *)unit->tiles[reg], 0, sizeof unit->tiles[reg]);
		done = 1;
	} else if (op[3] == 0x49 && prefix == NONE && op[4] == 0xc0) {
		fill(unit->config, 0, sizeof unit->config);
		done = 1;
	} else if (op[3] == 0x49 && prefix == NONE && mod != 3 && reg == 0) {
		done = configure(at + pitch);
	}
	if (done)
		regs[RIP] = (u64)next;
	return done;
}
