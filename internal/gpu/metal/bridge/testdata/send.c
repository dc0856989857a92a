// A stand-in for objc_msgSend's callees: each has the prototype of one of Metal's methods, and writes what it was
// given to its receiver.
#include <stdint.h>
#include <string.h>

typedef struct { uint64_t width, height, depth; } Size;
typedef struct { uint64_t location, length; } Range;

#define NOTE(...) uint64_t seen[] = {selector, __VA_ARGS__}; memcpy(self, seen, sizeof seen)

void dispatch(uint64_t *self, uint64_t selector, Size a, Size b) { NOTE(a.width, a.height, a.depth, b.width, b.height, b.depth); }
void fill(uint64_t *self, uint64_t selector, uint64_t buffer, Range r, uint8_t value) { NOTE(buffer, r.location, r.length, value); }
void bind_all(uint64_t *self, uint64_t selector, const uint64_t *a, const uint64_t *b, Range r) { NOTE(*a, *b, r.location, r.length); }
void copy(uint64_t *self, uint64_t selector, uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e) { NOTE(a, b, c, d, e); }

double seconds(uint64_t *self, uint64_t selector) { return self[0] + selector / 4.0; }
uint64_t identity(uint64_t *self, uint64_t selector, uint64_t x) { (void)self, (void)selector; return x; }
