package half

import (
	"math"
	"testing"
)

func TestEveryFiniteValue(t *testing.T) {
	for h := range uint16(0x7c00) {
		want := math.Ldexp(float64(h&0x3ff), -24)
		if exp := int(h >> 10); exp > 0 {
			want = math.Ldexp(float64(h&0x3ff|0x400), exp-25)
		}
		f := ToFloat32(h)
		if float64(f) != want || FromFloat32(f) != h || FromFloat32(-f) != h|0x8000 {
			t.Fatalf("%#x widens to %g, want %g; narrows to %#x", h, f, want, FromFloat32(f))
		}
		mid := (f + min(ToFloat32(h+1), 65536)) / 2
		below, tie, above := FromFloat32(math.Nextafter32(mid, 0)), FromFloat32(mid), FromFloat32(math.Nextafter32(mid, 1e9))
		if below != h || tie != h+h&1 || above != h+1 {
			t.Fatalf("around the midpoint above %#x: %#x, %#x, %#x", h, below, tie, above)
		}
	}
}

func TestNotFinite(t *testing.T) {
	if f := ToFloat32(FromFloat32(float32(math.NaN()))); !math.IsNaN(float64(f)) {
		t.Errorf("NaN became %g", f)
	}
	if f := ToFloat32(FromFloat32(-1e9)); !math.IsInf(float64(f), -1) {
		t.Errorf("-1e9 became %g", f)
	}
}
