package vulkan_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/crown/crown/internal/testing/vktest"
)

var sizes = types.SizesFor("gc", "amd64")

func TestStructsAndConstantsAreTheHeaders(t *testing.T) {
	headers := vktest.ReadHeaders(t, "vulkan/vulkan_core.h")
	for _, object := range vktest.Declarations(t, "api.go") {
		if c, ok := object.(*types.Const); ok {
			headers.Claim(headers.Name("Vk", c.Name()), c.Val())
		} else if s, ok := object.Type().Underlying().(*types.Struct); ok {
			name := headers.Name("Vk", object.Name())
			headers.Claim("sizeof("+name+")", sizes.Sizeof(s))
			headers.Claim("_Alignof("+name+")", sizes.Alignof(s))
			claimFields(headers, name, s)
		}
	}
	if err := headers.Check(); err != nil {
		t.Error(err)
	}
	if headers.Claim("sizeof(VkBool32)", 1); headers.Check() == nil {
		t.Error("a false claim passes")
	}
}

func claimFields(headers *vktest.Headers, name string, s *types.Struct) {
	var fields []*types.Var
	for field := range s.Fields() {
		fields = append(fields, field)
	}
	for i, offset := range sizes.Offsetsof(fields) {
		switch field := fields[i]; {
		case field.Embedded() && offset == 0:
			claimFields(headers, name, field.Type().Underlying().(*types.Struct))
		case field.Name() != "_":
			member := strings.Replace(strings.ToLower(field.Name()[:1])+field.Name()[1:], "aPI", "api", 1)
			if name == "VkCooperativeMatrixPropertiesKHR" && regexp.MustCompile(`(Size|Type)$`).MatchString(member) && member != "sType" {
				member = field.Name() // the only members that start with a capital
			}
			headers.Claim(fmt.Sprintf("offsetof(%s, %s)", name, member), offset)
			headers.Claim(fmt.Sprintf("sizeof(((%s *)0)->%s)", name, member), sizes.Sizeof(field.Type()))
		}
	}
}

// Nothing else would notice a misspelt name on a path that fails, or an argument too few.
func TestCallsFitTheirPrototypes(t *testing.T) {
	arity := map[string]int{}
	for _, m := range regexp.MustCompile(`PFN_(vk\w+)\)\((.*)\);`).FindAllStringSubmatch(vktest.ReadHeaders(t, "vulkan/vulkan_core.h").Text, -1) {
		arity[m[1]] = 1 + strings.Count(m[2], ",")
	}
	paths, _ := filepath.Glob("*.go")
	checked := 0
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for n := range ast.Preorder(file) {
			call, ok := n.(*ast.CallExpr)
			if !ok {
				continue
			}
			method, ok := call.Fun.(*ast.SelectorExpr)
			if !ok {
				continue
			}
			// How many arguments the function named by each of the method's own first arguments will be given.
			given := map[string][]int{"do": {len(call.Args) - 1}, "try": {len(call.Args) - 1}, "create": {4, 3}, "own": {0, 3}}
			for i, count := range given[method.Sel.Name] {
				if literal, ok := call.Args[i].(*ast.BasicLit); ok {
					checked++
					if name := strings.Trim(literal.Value, `"`); arity[name] != count {
						t.Errorf("%s: %s is given %d arguments, but takes %d", path, name, count, arity[name])
					}
				}
			}
		}
	}
	if checked < 40 {
		t.Errorf("found only %d calls", checked)
	}
}
