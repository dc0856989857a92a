package tune_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/crown/crown/runtime"
	"github.com/crown/crown/tune"
)

// After a tune, the model opens even when crowns are required.
func ExampleModel() {
	dir, err := os.MkdirTemp("", "crown")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	ctx, options := context.Background(), runtime.Options{TuneFile: filepath.Join(dir, "crown.tune.json")}

	m, err := runtime.Open(ctx, "random:tiny-llama", options)
	if err != nil {
		log.Fatal(err)
	}
	if err := tune.Model(ctx, m, tune.Options{Budget: 30 * time.Second, OnlyMissing: true}); err != nil {
		log.Fatal(err)
	}
	_ = m.Close()

	options.Tune = "require"
	if m, err = runtime.Open(ctx, "random:tiny-llama", options); err != nil {
		log.Fatal(err)
	}
	fmt.Println("every tunable has a crown")
	_ = m.Close()
	// Output: every tunable has a crown
}

// This is `crown tune` with no model. It takes about a minute, and writes the sidecar in CROWN_HOME.
func ExampleBox() {
	if err := tune.Box(context.Background(), runtime.Options{}, tune.Options{Log: os.Stdout}); err != nil {
		log.Fatal(err)
	}
}
