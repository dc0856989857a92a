package openai_test

import (
	"errors"
	"net/http"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/server/servertest"
)

func TestEmbeddingsFollowTheModelsPromptAndKeepTheirLength(t *testing.T) {
	plain := servertest.Start(t, servertest.Config{Meta: gguf.Metadata{"llama.pooling_type": uint32(1), "sentence_transformers.normalize": false}})
	want, err := plain.Model.Embed(t.Context(), []string{"find: a cat"})
	must(t, err)

	s := servertest.Start(t, servertest.Config{Runtime: runtime.Options{Context: 20}, Meta: gguf.Metadata{
		"llama.pooling_type": uint32(1), "sentence_transformers.normalize": false, "sentence_transformers.default_prompt": "find: ",
	}})
	client := openai.NewClient(option.WithBaseURL(s.URL+"/v1"), option.WithAPIKey(key), option.WithMaxRetries(0))
	ask := func(text string) (*openai.CreateEmbeddingResponse, error) {
		input := openai.EmbeddingNewParamsInputUnion{OfString: openai.String(text)}
		return client.Embeddings.New(t.Context(), openai.EmbeddingNewParams{Model: "any", Input: input, Dimensions: openai.Int(8)})
	}
	reply, err := ask("a cat")
	must(t, err)
	equal(t, "the vector", convertAll[float32](reply.Data[0].Embedding), want[0][:8])

	_, err = ask("01234567890123456") // which would fit without the prompt
	if refusal, ok := errors.AsType[*openai.Error](err); !ok || refusal.StatusCode != http.StatusBadRequest {
		t.Errorf("got %v, want a 400", err)
	}
}
