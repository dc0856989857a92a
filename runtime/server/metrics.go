package server

import (
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/runtime/internal/engine"
	"github.com/crown/crown/runtime/server/internal/api"
)

// metrics has a registry of its own, so that a program can run several servers.
type metrics struct {
	promauto.Factory
	handler               http.Handler
	requests              *prometheus.CounterVec
	firstToken, nextToken prometheus.Histogram
}

func newMetrics() *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m := &metrics{Factory: promauto.With(registry), handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{})}
	m.requests = m.NewCounterVec(prometheus.CounterOpts{Name: "crown_requests_total", Help: "Requests that have ended."}, []string{"route", "status"})
	m.firstToken = m.NewHistogram(prometheus.HistogramOpts{
		Name: "crown_first_token_seconds", Help: "Time from a request's arrival to its first token.", Buckets: prometheus.ExponentialBuckets(0.005, 2, 16),
	})
	m.nextToken = m.NewHistogram(prometheus.HistogramOpts{
		Name: "crown_next_token_seconds", Help: "Time between the tokens of a reply.", Buckets: prometheus.ExponentialBuckets(0.001, 2, 14),
	})
	return m
}

func seconds(h prometheus.Histogram) func(time.Duration) {
	return func(d time.Duration) { h.Observe(d.Seconds()) }
}

func (m *metrics) watch(b *api.Backend) {
	stats := b.Engine.Stats
	m.watchForPicker(stats, b.Engine.Pages)
	gauge := func(name, help string, read func(engine.Stats) int) {
		m.NewGaugeFunc(prometheus.GaugeOpts{Name: "crown_" + name, Help: help}, func() float64 { return float64(read(stats())) })
	}
	counter := func(name, help string, read func(engine.Stats) int64) {
		m.NewCounterFunc(prometheus.CounterOpts{Name: "crown_" + name + "_total", Help: help}, func() float64 { return float64(read(stats())) })
	}
	gauge("replies_running", "Replies that are in the batch.", func(s engine.Stats) int { return s.Running })
	gauge("replies_waiting", "Replies that wait for a place or for pages.", func(s engine.Stats) int { return s.Waiting })
	gauge("kv_pages", "Pages in the KV cache.", func(s engine.Stats) int { return s.Pages })
	gauge("kv_pages_held", "Pages that running replies hold.", func(s engine.Stats) int { return s.Held })
	gauge("kv_pages_kept", "Idle pages that keep a prefix.", func(s engine.Stats) int { return s.Kept })
	counter("prompt_tokens_read", "Tokens of prompts that went through the model.", func(s engine.Stats) int64 { return s.Prefilled })
	counter("prompt_tokens_cached", "Tokens of prompts that the cache had.", func(s engine.Stats) int64 { return s.Cached })
	counter("generated_tokens", "Tokens of replies.", func(s engine.Stats) int64 { return s.Generated })
	counter("draft_tokens", "Draft tokens that went through the model.", func(s engine.Stats) int64 { return s.Drafted })
	counter("draft_tokens_accepted", "Draft tokens that were right.", func(s engine.Stats) int64 { return s.Accepted })
	counter("passes", "Forward passes.", func(s engine.Stats) int64 { return s.Passes })
	counter("preemptions", "Times that a reply gave up its pages.", func(s engine.Stats) int64 { return s.Preemptions })
	if t := b.Engine.Traffic; t != nil {
		counter("experts_demanded", "Times that an op needed a streamed expert.", func(engine.Stats) int64 { return t.Demands.Load() })
		counter("experts_hit", "Those at which it was in the cache.", func(engine.Stats) int64 { return t.Hits.Load() })
		counter("experts_read_ahead", "Others, at which a prefetch had begun its read.", func(engine.Stats) int64 { return t.Early.Load() })
		counter("experts_read_bytes", "Bytes of experts that were read from disk.", func(engine.Stats) int64 { return t.Bytes.Load() })
	}
	if store := b.Engine.Disk; store != nil {
		counter("disk_hits", "Prompts of which the disk had more than the cache.", func(engine.Stats) int64 { return store.Stats().Hits })
		counter("disk_tokens_restored", "Tokens that the disk spared them.", func(engine.Stats) int64 { return store.Stats().Tokens })
		counter("disk_read_bytes", "Bytes of entries that were restored.", func(engine.Stats) int64 { return store.Stats().Read })
		counter("disk_written_bytes", "Bytes of entries that were saved.", func(engine.Stats) int64 { return store.Stats().Written })
		counter("disk_failures", "Times that entries could not be used or saved.", func(engine.Stats) int64 { return store.Stats().Failures })
		gauge("disk_bytes", "Size of the cache folder's entries, as of the last write.", func(engine.Stats) int { return int(store.Stats().Size) })
	}
}

// watchForPicker offers the gauges of the Gateway API Inference Extension's model server protocol. They have vLLM's
// names, which an InferencePool's endpoint picker reads unless it is told others.
func (m *metrics) watchForPicker(stats func() engine.Stats, pages int) {
	gauge := func(name, help string, labels prometheus.Labels, read func() float64) {
		m.NewGaugeFunc(prometheus.GaugeOpts{Name: "vllm:" + name, Help: help, ConstLabels: labels}, read)
	}
	gauge("num_requests_running", "The same as crown_replies_running.", nil, func() float64 { return float64(stats().Running) })
	gauge("num_requests_waiting", "The same as crown_replies_waiting.", nil, func() float64 { return float64(stats().Waiting) })
	// Idle pages give way at once. If they counted, every replica would soon look full.
	gauge("kv_cache_usage_perc", "The share of the KV cache that running replies hold, from 0 to 1.", nil,
		func() float64 { return float64(stats().Held) / float64(max(pages, 1)) })
	gauge("cache_config_info", "The tokens in a page, and the pages in the KV cache on any device.",
		prometheus.Labels{"block_size": strconv.Itoa(kernels.Page), "num_gpu_blocks": strconv.Itoa(pages)}, func() float64 { return 1 })
	// Without this one, the picker reports an error at each scrape.
	gauge("lora_requests_info", "There are no LoRA adapters, as of this time.",
		prometheus.Labels{"max_lora": "0", "running_lora_adapters": "", "waiting_lora_adapters": ""},
		func() float64 { return float64(time.Now().Unix()) })
}

func (m *metrics) serve(c *api.Call) error {
	_ = http.NewResponseController(c.W).SetWriteDeadline(time.Now().Add(api.Patience)) // a writer that has no deadlines goes without
	c.Status = http.StatusOK
	m.handler.ServeHTTP(c.W, c.R)
	return nil
}
