package convert

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/crown/crown/runtime/internal/weights/sniff"
)

// Field numbers and values from sentencepiece_model.proto.
const (
	modelPieces, modelTrainer, modelNormalizer = 1, 2, 3
	pieceText, pieceScore, pieceType           = 1, 2, 3
	trainerType, trainerByteFallback           = 3, 35
	trainerUnknown, trainerBOS, trainerEOS     = 40, 41, 42
	normalizerName, normalizerMap              = 1, 2
	normalizerDummyPrefix                      = 3
	normalizerTrims, normalizerEscapes         = 4, 5
	trainerSpaceAsSuffix                       = 24
	modelDenormalizer                          = 5
	unigramModel, bpeModel                     = 1, 2
)

var errNotSentencePiece = errors.New("not a SentencePiece model, or an incomplete one: download it again")

// readSentencePiece reads tokenizer.model. Its rules for white space count only if it is alone, with no tokenizer.json.
func readSentencePiece(v *vocabulary, path string, alone bool) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := sniff.Check(data); err != nil {
		return err
	}
	model, err := decodeMessage(data)
	trainer, trainerErr := decodeMessage(model.bytes(modelTrainer))
	normalizer, normalizerErr := decodeMessage(model.bytes(modelNormalizer))
	denormalizer, denormalizerErr := decodeMessage(model.bytes(modelDenormalizer))
	if cmp.Or(err, trainerErr, normalizerErr, denormalizerErr) != nil || model[modelTrainer] == nil || model[modelNormalizer] == nil {
		return errNotSentencePiece
	}
	if trainer.number(trainerType, unigramModel) != bpeModel || trainer.number(trainerByteFallback, 0) == 0 {
		return errors.New("this kind of SentencePiece model is not supported; only BPE with byte fallback is")
	}
	if len(normalizer.bytes(normalizerMap)) > 0 {
		return fmt.Errorf("the normalization rule %q is not supported; only identity is", normalizer.bytes(normalizerName))
	}
	var option string
	switch {
	case trainer.number(trainerSpaceAsSuffix, 0) != 0:
		option = "treat_whitespace_as_suffix"
	case normalizer.number(normalizerEscapes, 1) == 0:
		option = "escape_whitespaces=false"
	case alone && normalizer.number(normalizerTrims, 1) != 0:
		option = "remove_extra_whitespaces"
	case alone && len(denormalizer.bytes(normalizerMap)) > 0:
		option = "denormalization_rule_tsv"
	}
	if option != "" {
		return fmt.Errorf("the SentencePiece option %s is not supported; use the model's %s, if it has one", option, tokenizerFile)
	}
	for id, value := range model[modelPieces] {
		fields, _ := protowire.ConsumeBytes(value)
		piece, err := decodeMessage(fields)
		kind := piece.number(pieceType, typeNormal)
		if err != nil || kind < typeNormal || kind > typeByte {
			return errNotSentencePiece
		}
		text := string(piece.bytes(pieceText))
		if kind == typeUserDefined { // such as Gemma's runs of spaces, which GGUF matches against raw text
			text = strings.ReplaceAll(text, spaceMark, " ")
		}
		if err := v.set(id, text, kind); err != nil {
			return err
		}
		v.scores[id] = math.Float32frombits(last(piece, pieceScore, protowire.ConsumeFixed32, 0))
	}
	v.roles["unknown"] = int(trainer.number(trainerUnknown, 0))
	v.roles["bos"] = int(trainer.number(trainerBOS, 1))
	v.roles["eos"] = int(trainer.number(trainerEOS, 2))
	v.addBOS = v.has(v.roles["bos"])
	v.model = sentencePieceKind
	if normalizer.number(normalizerDummyPrefix, 1) != 0 {
		v.prefix = "every"
	}
	return nil
}
