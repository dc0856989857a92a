// Package openai has OpenAI's routes: chat completions, plain completions, embeddings and the list of models.
//
// Each generating route turns the engine's events into pieces of choices. A stream sends those, and any other reply
// joins them, so the two cannot differ.
package openai

import (
	"fmt"
	"net/http"

	"github.com/crown/crown/runtime/server/internal/api"
)

// Routes lists them, with /v1 and without, as llama-server has them.
func Routes() (all []api.Route) {
	for _, base := range []string{"/v1", ""} {
		all = append(all,
			api.Route{Pattern: "POST " + base + "/chat/completions", Handle: serveChat, Dialect: api.OpenAI, Text: true},
			api.Route{Pattern: "POST " + base + "/completions", Handle: serveCompletions, Dialect: api.OpenAI, Text: true},
			api.Route{Pattern: "GET " + base + "/models", Handle: serveModels, Dialect: api.OpenAI},
			api.Route{Pattern: "GET " + base + "/models/{id...}", Handle: serveModel, Dialect: api.OpenAI},
		)
	}
	// llama-server's /embeddings replies in another shape.
	return append(all, api.Route{Pattern: "POST /v1/embeddings", Handle: serveEmbeddings, Dialect: api.OpenAI})
}

func modelOf(c *api.Call) map[string]any {
	return map[string]any{"id": c.Alias, "object": "model", "created": c.Started.Unix(), "owned_by": "crown"}
}

func serveModels(c *api.Call) error {
	return c.JSON(map[string]any{"object": "list", "data": []any{modelOf(c)}})
}

func serveModel(c *api.Call) error {
	if id := c.R.PathValue("id"); id != c.Alias {
		message := fmt.Sprintf("there is no model %.100q: this server has %q", id, c.Alias)
		return &api.Error{Status: http.StatusNotFound, Code: "model_not_found", Param: "model", Message: message}
	}
	return c.JSON(modelOf(c))
}
