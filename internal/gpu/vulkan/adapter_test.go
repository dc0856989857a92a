package vulkan

import "testing"

func TestAComputeQueueOfItsOwnComesFirst(t *testing.T) {
	desktop := queueFamilyProperties{QueueFlags: queueGraphicsBit | queueComputeBit, TimestampValidBits: 64}
	own, untimed, copies := queueFamilyProperties{QueueFlags: queueComputeBit, TimestampValidBits: 64}, queueFamilyProperties{QueueFlags: queueComputeBit}, queueFamilyProperties{}
	for want, families := range map[int][]queueFamilyProperties{2: {desktop, copies, own}, 1: {copies, desktop, untimed}, 0: {untimed}, -1: {copies}} {
		if got := computeFamily(families); got != want {
			t.Errorf("of %v, got %d, want %d", families, got, want)
		}
	}
}

func TestNewerGPUsKeepTheirMatrixUnits(t *testing.T) {
	for _, m := range []model{{driver: driverIDAMDProprietary, anySignDots: true}, {driver: driverIDIntelProprietaryWindows, narrowest: 16}} {
		if !m.hasMatrixUnit() {
			t.Errorf("%+v has none", m)
		}
	}
}
