package vulkan_test

import (
	"strings"
	"testing"

	"github.com/crown/crown/internal/testing/vktest"
)

func TestMain(m *testing.M) { vktest.Main(m) }

func TestTheLayerSeesAWrongDispatch(t *testing.T) {
	for name, driver := range map[string][]vktest.Setting{"system": nil, "newer": {vktest.Newer}} {
		t.Run(name, func(t *testing.T) {
			log := vktest.NewLog(t)
			run := func(params ...uint32) []byte {
				call := vktest.Call{Buffers: [][]byte{{4, 0, 0, 0}}, Params: params, Workgroups: [3]int{1, 1, 1}}
				job := vktest.Job{Code: must(scaleAndStep()), Calls: []vktest.Call{call}}
				return vktest.Run(t, 8, []vktest.Job{job}, append(driver, log.Collect)...)[0].Calls[0].Buffers[0]
			}
			if got, messages := run(1, 10)[0], log.Take(); got != 41 || messages != "" {
				t.Errorf("a right dispatch gives %d and %q, want 41 and no message", got, messages)
			}
			run(0) // one parameter short
			if messages := log.Take(); !strings.Contains(messages, "VUID-VkComputePipelineCreateInfo-layout") {
				t.Errorf("a wrong dispatch gives %q", messages)
			}
		})
	}
}
