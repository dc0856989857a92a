package main

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/runtime/gguf"
)

const prose = "The tide came in a little after four, and the boats that had lain on the mud since noon lifted one by one. " +
	"By five the channel was deep enough for the ferry, which left late, with nine people and a bad-tempered goat.\n"

// figure returns the number after a label.
func figure(t *testing.T, text, label string) (x float64) {
	t.Helper()
	_, rest, _ := strings.Cut(text, label)
	if _, err := fmt.Sscanf(strings.TrimLeft(rest, " :"), "%f", &x); err != nil {
		t.Fatalf("no %q in %s", label, text)
	}
	return x
}

// llamaEstimate returns the line with llama-perplexity's result. The program prints from a thread that it does not wait for,
// and has no other output, so a run that lost the line is repeated.
func llamaEstimate(t *testing.T, flags []string) string {
	t.Helper()
	var log string
	for range 20 {
		log = llamaProgram(t, "llama-perplexity", flags...)
		_, rest, _ := strings.Cut(log, "Final estimate")
		if line, _, whole := strings.Cut(rest, "\n"); whole {
			return line
		}
	}
	t.Fatalf("no estimate in %s", log)
	return ""
}

func TestPerplexityIsLlamaPerplexitys(t *testing.T) {
	isolate(t)
	model, text := pulledPath(t, "random:tiny-llama:F32"), writeFile(t, prose+prose)
	for _, flags := range [][]string{{"-c", "32"}, {"-c", "161", "--chunks", "1"}} {
		flags = append(flags, "-m", model, "-f", text)
		ours := crown(t, append([]string{"perplexity"}, flags...)...).stdout
		theirs := llamaEstimate(t, append(flags, "-b", flags[1], "-t", "1", "-fit", "off"))
		for our, their := range map[string]string{"perplexity": "PPL =", "±": "+/-"} {
			// Both round keys and values to f16, in other places, which moves a logit by under 1e-3.
			if got, want := figure(t, ours, our), figure(t, theirs, their); !(math.Abs(got/want-1) < 1e-3) {
				t.Errorf("%v: %s is %v, want %v", flags[:2], our, got, want)
			}
		}
	}
}

// logOdds returns the log-probabilities after each token.
func logOdds(t *testing.T, model string, tokens []int32) (rows [][]float64) {
	list, err := json.Marshal(tokens)
	must(t, err)
	data := []byte(crown(t, "logits", "-m", model, "--tokens", string(list), "-o", "-").stdout)
	all := make([]float32, len(data)/4)
	_, err = binary.Decode(data, binary.LittleEndian, all)
	must(t, err)
	for logits := range slices.Chunk(all, len(all)/len(tokens)) {
		total, row := 0.0, make([]float64, len(logits))
		for _, x := range logits {
			total += math.Exp(float64(x))
		}
		for i, x := range logits {
			row[i] = float64(x) - math.Log(total)
		}
		rows = append(rows, row)
	}
	return rows
}

func TestDivergenceIsThatOfTheLogits(t *testing.T) {
	isolate(t)
	const length = 150 // whose second half takes two turns
	exact, text := pulledPath(t, "random:tiny-llama:F16"), writeFile(t, prose)
	rough := quantizedPath(t, exact, "Q4_0")
	var tokens []int32
	must(t, json.Unmarshal([]byte(crown(t, "tokenize", "-m", exact, "-f", text).stdout), &tokens))
	ours, theirs, want := logOdds(t, rough, tokens[:length]), logOdds(t, exact, tokens[:length]), map[string]float64{}
	const scored = length - 1 - length/2
	for i := length / 2; i < length-1; i++ {
		want["perplexity"] -= ours[i][tokens[i+1]] / scored
		want["the other's"] -= theirs[i][tokens[i+1]] / scored
		for id, p := range theirs[i] {
			want["KL divergence"] += math.Exp(p) * (p - ours[i][id]) / scored
		}
		if slices.Index(ours[i], slices.Max(ours[i])) == slices.Index(theirs[i], slices.Max(theirs[i])) {
			want["same top token"] += 100.0 / scored
		}
	}
	want["perplexity"], want["the other's"], want["tokens scored"] = math.Exp(want["perplexity"]), math.Exp(want["the other's"]), scored
	call := []string{"perplexity", "-m", rough, "-f", text, "-c", fmt.Sprint(length), "--chunks", "1", "--against"}
	o := crown(t, append(call, exact)...)
	for label, x := range want {
		if got := figure(t, o.stdout, label); !(math.Abs(got/x-1) < 2e-4) {
			t.Errorf("%s is %v, want %v", label, got, x)
		}
	}
	wantText(t, o.stderr, "[1/1] ")
	wantSame(t, "other flags", crown(t, append(call, exact, "-t", "1", "-ub", "7")...).stdout, o.stdout)
	wantText(t, crown(t, append(call, rough)...).stdout, " 0.000000 ± 0.000000", " 100.00%")
}

func TestPerplexityReadsAnyEncoding(t *testing.T) {
	isolate(t)
	wide := []byte("\xff\xfe")
	for _, c := range []byte(prose) {
		wide = append(wide, c, 0)
	}
	measure := func(text string) string {
		return crown(t, "perplexity", "-m", tiny, "-c", "3", "-f", writeFile(t, text)).stdout
	}
	wantSame(t, "UTF-16", measure(string(wide)), measure(prose))
	wantSame(t, "CRLF", measure("a\r\nb\r\n"+prose), measure("a\nb\n"+prose))
}

func TestPerplexityRefuses(t *testing.T) {
	isolate(t)
	t.Setenv("CROWN_MODEL", tiny)
	text := writeFile(t, prose)
	respelt := rewrite(t, func(f *gguf.File) {
		tokens, _ := f.Meta.Texts("tokenizer.ggml.tokens")
		tokens[300] = "zzz"
	})
	damaged := rewrite(t, func(f *gguf.File) {
		output := &f.Tensors[slices.IndexFunc(f.Tensors, func(w gguf.Tensor) bool { return w.Name == "output.weight" })]
		output.Data = slices.Repeat([]byte{0x7e}, len(output.Data)) // a scale of NaN
	})
	for _, c := range []struct {
		status int
		reason string
		args   []string
	}{
		{2, "file", nil},
		{2, "at least 3", []string{"-f", text, "-c", "2"}},
		{2, "--chunks", []string{"-f", text, "--chunks", "0"}},
		{2, "--against", []string{"-f", text, "--against", ""}},
		{1, "absent.txt", []string{"-f", "absent.txt"}},
		{1, "one chunk takes 512", []string{"-f", text}},
		{1, "one chunk takes 8", []string{"-f", writeFile(t, ""), "-c", "8"}},
		{1, "absent.gguf", []string{"-f", text, "--against", "absent.gguf"}},
		{1, "token 300", []string{"-f", text, "--against", respelt}},
		{1, "a NaN or an infinity", []string{"-f", text, "-c", "8", "-m", damaged}},
		{1, "a NaN or an infinity", []string{"-f", text, "-c", "8", "--against", damaged}},
	} {
		wantFailure(t, c.status, c.reason, append([]string{"perplexity"}, c.args...)...)
	}
}
