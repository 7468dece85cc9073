TOOLS ?= $(CURDIR)/.tools
export PATH := $(TOOLS)/bin:$(PATH)
RUN ?= .

VERSION ?= $(shell git describe --tags --always --dirty)
LDFLAGS = -s -w -X github.com/neap/neap/internal/cli.stamp=$(VERSION)
PLATFORMS ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64

PACKAGES := kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 kubernetes-helm=4.2.0 \
	moto=5.1.22 python=3.12 golangci-lint=2.12.2
NOMADS := $(addprefix $(TOOLS)/bin/nomad-,1.6.3 1.11.3)
GENERATED := api/v1alpha1/zz_generated.deepcopy.go charts/neap/crds

.PHONY: build test e2e lint generate check-generated release tools

build:
	go build -ldflags '$(LDFLAGS)' -o bin/neap ./cmd/neap

# The race detector needs a C compiler, without which Go turns cgo off.
# It would make the long simulations many times slower, and the short ones run the same code under it.
LONG := ^(TestChaos|TestShippedScenarios)$$
test:
	go test $(if $(filter 1,$(shell go env CGO_ENABLED)),-race) -skip '$(LONG)' ./...
	go test -run '$(LONG)' ./internal/sim

# These tests mostly wait for servers, so more of them than there are cores can run at once.
e2e: tools
	go test -tags e2e -v -count=1 -timeout 30m -parallel 7 -run '$(RUN)' ./e2e

# The linter's cache holds the paths of files, and gives wrong findings to a second clone that shares it.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/.cache/lint
lint: tools
	go vet -tags e2e ./...
	golangci-lint run ./...
	cd bench && go vet ./... && golangci-lint run ./...

generate: $(TOOLS)/bin/controller-gen
	$(TOOLS)/bin/controller-gen object crd:allowDangerousTypes=true paths=./api/... output:crd:dir=charts/neap/crds

check-generated: generate
	@test -z "$$(git status --porcelain -- $(GENERATED))" || { git status --short -- $(GENERATED); echo 'Run "make generate" and commit the result.'; exit 1; }
	go mod tidy -diff
	go -C bench mod tidy -diff

release:
	rm -rf dist
	set -e; for platform in $(PLATFORMS); do \
		name=neap-$(VERSION)-$$platform; \
		CGO_ENABLED=0 GOOS=$${platform%-*} GOARCH=$${platform#*-} go build -trimpath -ldflags '$(LDFLAGS)' -o dist/$$name/neap ./cmd/neap; \
		cp LICENSE README.md dist/$$name; \
		tar -C dist -czf dist/$$name.tar.gz $$name; \
		rm -r dist/$$name; \
	done
	cd dist && shasum -a 256 *.tar.gz > checksums.txt

tools: $(TOOLS)/bin/kube-apiserver $(NOMADS)

$(TOOLS)/bin/kube-apiserver:
	micromamba create -y -q -p $(TOOLS) -c conda-forge $(PACKAGES)

# An environment holds one release of a package.
$(TOOLS)/bin/nomad-%: | $(TOOLS)/bin/kube-apiserver
	micromamba create -y -q -p $(TOOLS)/nomad-$* -c conda-forge nomad=$*
	ln -s ../nomad-$*/bin/nomad $@

$(TOOLS)/bin/controller-gen: | tools
	GOBIN=$(TOOLS)/bin go install sigs.k8s.io/controller-tools/cmd/controller-gen@v0.20.1
