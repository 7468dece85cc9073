TOOLS ?= $(CURDIR)/.tools
export PATH := $(TOOLS)/bin:$(PATH)
RUN ?= .

VERSION ?= $(shell git describe --tags --always --dirty)
LDFLAGS := -s -w -X github.com/neap/neap/internal/cli.stamp=$(VERSION)
PLATFORMS := linux-amd64 linux-arm64 darwin-amd64 darwin-arm64

PACKAGES := kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 kubernetes-helm \
	nomad=1.6.3 moto=5.1.22 python=3.12 golangci-lint=2.12.2

.PHONY: build test e2e lint generate release tools

build:
	go build -ldflags '$(LDFLAGS)' -o bin/neap ./cmd/neap

test:
	go test -race ./...

e2e: tools
	go test -tags e2e -v -count=1 -timeout 30m -parallel 4 -run '$(RUN)' ./e2e/...

lint: tools
	golangci-lint run ./...
	go vet -tags e2e ./...

generate: $(TOOLS)/bin/controller-gen
	controller-gen object crd:allowDangerousTypes=true paths=./api/... output:crd:dir=charts/neap/crds

tools: $(TOOLS)/bin/kube-apiserver

$(TOOLS)/bin/kube-apiserver:
	micromamba create -y -q -p $(TOOLS) -c conda-forge $(PACKAGES)

$(TOOLS)/bin/controller-gen: | tools
	GOBIN=$(TOOLS)/bin go install sigs.k8s.io/controller-tools/cmd/controller-gen@v0.20.1
