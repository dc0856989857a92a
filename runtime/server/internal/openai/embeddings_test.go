package openai_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/server"
	"github.com/crown/crown/runtime/server/internal/servertest"
	"github.com/crown/crown/runtime/tokenizer"
)

const embeddingsPath = "/v1/embeddings"

func startEmbedder(t *testing.T) *servertest.Server {
	return servertest.Start(t, servertest.Config{
		Model: "random:tiny-bert", Runtime: runtime.Options{Context: 200}, Server: server.Options{Alias: "bert"},
	})
}

func convertAll[To, From int32 | int64 | float32 | float64](from []From) (to []To) {
	for _, x := range from {
		to = append(to, To(x))
	}
	return to
}

func TestTheClientGetsTheModelsEmbeddings(t *testing.T) {
	s := startEmbedder(t)
	sep := s.Model.Tokenizer().Spelling(s.Model.Tokenizer().EOS())
	texts := []string{"the sky", "is " + sep + " blue, née 東京"}
	want, err := s.Model.Embed(t.Context(), texts)
	must(t, err)
	var tokens [][]int64
	for _, text := range texts {
		tokens = append(tokens, convertAll[int64](s.Model.Tokenizer().Encode(text, tokenizer.Options{BOS: true})))
	}
	client := openai.NewClient(option.WithBaseURL(s.URL+"/v1"), option.WithAPIKey(key), option.WithMaxRetries(0))
	ask := func(p openai.EmbeddingNewParams) (vectors [][]float32) {
		t.Helper()
		p.Model = "any"
		r, err := client.Embeddings.New(t.Context(), p)
		must(t, err)
		used := int64(0)
		for i, e := range r.Data {
			equal(t, "an entry", fmt.Sprint(e.JSON.Object.Raw(), e.JSON.Index.Raw()), fmt.Sprintf(`"embedding"%d`, i))
			v := convertAll[float32](e.Embedding)
			if p.EncodingFormat == openai.EmbeddingNewParamsEncodingFormatBase64 { // which the client leaves to its caller
				data := parse[[]byte](t, e.JSON.Embedding.Raw())
				v = make([]float32, len(data)/4)
				_, err = binary.Decode(data, binary.LittleEndian, v)
				must(t, err)
			}
			vectors, used = append(vectors, v), used+int64(len(tokens[i]))
		}
		equal(t, "the reply", []any{r.JSON.Object.Raw(), r.Model, r.Usage.PromptTokens, r.Usage.TotalTokens}, []any{`"list"`, "bert", used, used})
		return vectors
	}
	type input = openai.EmbeddingNewParamsInputUnion
	for _, format := range []openai.EmbeddingNewParamsEncodingFormat{"", "float", "base64"} {
		p := openai.EmbeddingNewParams{EncodingFormat: format}
		for i, in := range []input{
			{OfString: openai.String(texts[0])}, {OfArrayOfStrings: texts}, {OfArrayOfTokens: tokens[0]}, {OfArrayOfTokenArrays: tokens},
		} {
			p.Input = in
			equal(t, fmt.Sprintf("input %d as %q", i, format), ask(p), want[:1+i%2])
		}
		p.Dimensions = openai.Int(int64(len(want[0])))
		equal(t, "all dimensions", ask(p), want)
		p.Dimensions = openai.Int(2)
		x, y := want[1][0], want[1][1]
		length := float32(math.Hypot(float64(x), float64(y)))
		equal(t, "two dimensions", ask(p)[1], []float32{x / length, y / length}, cmpopts.EquateApprox(1e-6, 0))
	}
}

func TestBadEmbeddingRequestsNameTheirFault(t *testing.T) {
	s := startEmbedder(t)
	list := func(item string, n int) string { return "[" + strings.Repeat(item+",", n-1) + item + "]" }
	for fields, reason := range map[string]string{
		`"model": "x"`:              "input: it is missing",
		`"input": ""`:               "input: it is empty",
		`"input": ["a", ""]`:        "input[1]: it is empty",
		`"input": []`:               "input: it has no tokens",
		`"input": [[1], []]`:        "input[1]: it has no tokens",
		`"input": 7`:                "input: want a string",
		`"input": ["a", null]`:      "input[1]: want a string",
		`"input": [1, null]`:        "input: want a string",
		`"input": [1.5]`:            "want an integer",
		`"input": [-1]`:             "there is no token -1",
		`"input": [[1], [9999999]]`: "input[1]: there is no token 9999999",

		`"input": ["a", "` + strings.Repeat("a ", 199) + `"]`: "input[1]: the prompt has 201 tokens, and the context holds 200",
		`"input": "` + strings.Repeat("a ", 9999) + `"`:       "input: the prompt has at least",
		`"input": ` + list("1", 201):                          "context_length_exceeded",
		`"input": ` + list(`"a"`, 2049):                       "2049 texts, and a request may have 2048",
		`"input": ` + list(list("1", 200), 1501):              "300200 tokens, and a request may have 300000",

		`"input": "a", "encoding_format": "hex"`:    "want float or base64",
		`"input": "a", "dimensions": 0`:             "dimensions: got 0",
		`"input": "a", "dimensions": 9999`:          "dimensions: got 9999",
		`"input": "a", "embd_normalize": -1`:        "embd_normalize: this is not supported",
		`"input": "a", "truncate_prompt_tokens": 5`: "truncate_prompt_tokens: this is not supported",
	} {
		if r := s.Post(t, embeddingsPath, "{"+fields+"}"); r.Status != http.StatusBadRequest || !strings.Contains(r.Body, reason) {
			t.Errorf("%.60s: got %d and %.200s, want 400 and %q", fields, r.Status, r.Body, reason)
		}
	}
	post(t, s, embeddingsPath, `"input": `+list("1", 200), "application/json")
}
