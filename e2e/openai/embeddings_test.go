package openai_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"testing"

	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/server"
	"github.com/crown/crown/runtime/server/servertest"
	"github.com/crown/crown/runtime/tokenizer"
)

func convertAll[To, From int32 | int64 | float32 | float64](from []From) (to []To) {
	for _, x := range from {
		to = append(to, To(x))
	}
	return to
}

func TestTheClientGetsTheModelsEmbeddings(t *testing.T) {
	s := servertest.Start(t, servertest.Config{
		Model: "random:tiny-bert", Runtime: runtime.Options{Context: 200}, Server: server.Options{Alias: "bert"},
	})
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
