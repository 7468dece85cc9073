package aws

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"net/mail"
	"net/textproto"
	"path"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/provider/nodegroup"
)

const (
	// maxUserData is EC2's limit, before base64.
	maxUserData = 16 << 10

	typeNodeConfig = "application/node.eks.aws"
	typeScript     = "text/x-shellscript"
)

// part is one document of a MIME archive.
type part struct {
	header textproto.MIMEHeader
	body   string
}

func newPart(contentType, body string) part {
	return part{textproto.MIMEHeader{"Content-Type": {contentType}}, body}
}

// protect encodes text that is not ASCII, which cloud-init garbles in an archive.
func (p *part) protect() {
	if strings.HasPrefix(p.header.Get("Content-Type"), "text/") && strings.ContainsFunc(p.body, func(r rune) bool { return r > unicode.MaxASCII }) {
		p.header.Set("Content-Transfer-Encoding", "base64")
		p.body = base64.StdEncoding.EncodeToString([]byte(p.body))
	}
}

func (c *class) userData(req cloud.LaunchRequest, nomad bool) (text string, err error) {
	labels := map[string]string{model.LabelCapacityType: string(req.Choices[0].CapacityType)}
	maps.Copy(labels, req.Labels)
	var last part
	switch c.Bootstrap {
	case v1alpha1.BootstrapCustom:
		text, err = c.fillIn(labels, req.Taints, nomad)
	case v1alpha1.BootstrapNomad:
		text, err = archive(c.UserData, c.nomadScript(labels))
	default:
		last, err = c.nodeConfig(labels, req.Taints)
		if err == nil {
			text, err = archive(c.UserData, last)
		}
	}
	if len(text) > maxUserData {
		return "", fmt.Errorf("the user data comes to %d bytes with its bootstrap, and EC2 takes %d", len(text), maxUserData)
	}
	return text, err
}

// fillIn replaces the placeholders of custom user data, with text that no shell takes for code.
func (c *class) fillIn(labels map[string]string, taints []corev1.Taint, nomad bool) (string, error) {
	if nomad {
		return strings.ReplaceAll(c.UserData, "{{neap.nomad}}", c.nomadConfig(labels)), nil
	}
	labelList, taintList, err := kubeletLists(labels, taints)
	return strings.NewReplacer("{{neap.labels}}", labelList, "{{neap.taints}}", taintList).Replace(c.UserData), err
}

// kubeletLists returns the values of --node-labels and --register-with-taints. A kubelet refuses to
// start with most labels in the Kubernetes namespaces, so those are left for Neap to set when it joins.
func kubeletLists(labels map[string]string, taints []corev1.Taint) (labelList, taintList string, err error) {
	var pairs, marks []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		err = errors.Join(err, nodegroup.CheckLabel(key, labels[key]))
		domain, _, qualified := strings.Cut(key, "/")
		in := func(parent string) bool { return qualified && strings.HasSuffix("."+domain, "."+parent) }
		if restricted := in("kubernetes.io") || in("k8s.io"); !restricted || in("node.kubernetes.io") || in("kubelet.kubernetes.io") {
			pairs = append(pairs, key+"="+labels[key])
		}
	}
	for _, taint := range taints {
		_, fault := nodegroup.ParseTaint(taint.ToString())
		err = errors.Join(err, fault)
		marks = append(marks, taint.ToString())
	}
	return strings.Join(pairs, ","), strings.Join(marks, ","), err
}

func (c *class) nodeConfig(labels map[string]string, taints []corev1.Taint) (part, error) {
	labelList, taintList, err := kubeletLists(labels, taints)
	if err != nil {
		return part{}, err
	}
	var doc struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		Spec       struct {
			Cluster map[string]string `json:"cluster"`
			Kubelet struct {
				Config v1alpha1.AWSKubelet `json:"config,omitzero"` // its fields are the kubelet's own
				Flags  []string            `json:"flags"`
			} `json:"kubelet"`
		} `json:"spec"`
	}
	doc.APIVersion = "node.eks.aws/v1alpha1"
	doc.Kind = "NodeConfig"
	doc.Spec.Cluster = map[string]string{
		"name": c.EKS.Name, "apiServerEndpoint": c.EKS.Endpoint, "certificateAuthority": c.EKS.CertificateAuthority, "cidr": c.EKS.ServiceCIDR,
	}
	doc.Spec.Kubelet.Config = c.Kubelet
	doc.Spec.Kubelet.Flags = []string{"--node-labels=" + labelList}
	if taintList != "" {
		doc.Spec.Kubelet.Flags = append(doc.Spec.Kubelet.Flags, "--register-with-taints="+taintList)
	}
	text, err := yaml.Marshal(doc)
	return newPart(typeNodeConfig, string(text)), err
}

// nomadConfig returns an agent's JSON configuration, in base64 because its values are free text.
func (c *class) nomadConfig(labels map[string]string) string {
	type join struct {
		RetryJoin []string `json:"retry_join"`
	}
	var agent struct {
		Datacenter string `json:"datacenter,omitempty"`
		Client     struct {
			Enabled bool              `json:"enabled"`
			Class   string            `json:"node_class,omitempty"`
			Pool    string            `json:"node_pool,omitempty"`
			Meta    map[string]string `json:"meta"`
			Join    *join             `json:"server_join,omitempty"`
		} `json:"client"`
	}
	meta := maps.Clone(labels)
	take := func(key string) string {
		delete(meta, key)
		return labels[key]
	}
	agent.Datacenter = take("node.datacenter")
	agent.Client.Class = take("node.class")
	agent.Client.Pool = take("node.pool")
	agent.Client.Enabled = true
	agent.Client.Meta = meta
	if len(c.Nomad.Servers) > 0 {
		agent.Client.Join = &join{c.Nomad.Servers}
	}
	text, _ := json.Marshal(agent) // it holds only strings
	return base64.StdEncoding.EncodeToString(text)
}

// nomadScript and its file are named to sort last. cloud-init runs scripts in the order of their
// names, of which a cloud-config's is "runcmd", and Nomad lets a later file override an earlier one.
func (c *class) nomadScript(labels map[string]string) part {
	dir := path.Clean(cmp.Or(c.Nomad.ConfigDir, "/etc/nomad.d"))
	script := newPart(typeScript, fmt.Sprintf(`#!/bin/sh
set -eu
dir='%s'
mkdir -p "$dir"
echo %s | base64 -d > "$dir/zz-neap.json"
systemctl enable nomad
systemctl restart --no-block nomad
`, strings.ReplaceAll(dir, "'", `'\''`), c.nomadConfig(labels)))
	script.header.Set("Content-Disposition", `attachment; filename="zz-neap"`)
	return script
}

// splitUserData turns the class's user data into parts. nodeadm does not look into a nested archive.
func splitUserData(text string) ([]part, error) {
	text = strings.TrimLeft(strings.ReplaceAll(text, "\r\n", "\n"), "\ufeff \t\n")
	switch lower := strings.ToLower(text); {
	case text == "":
		return nil, nil
	case strings.HasPrefix(text, "#!"):
		return []part{newPart(typeScript, text)}, nil
	case strings.HasPrefix(text, "#cloud-config"):
		return []part{newPart("text/cloud-config", text)}, nil
	case strings.HasPrefix(text, "#cloud-boothook"):
		return []part{newPart("text/cloud-boothook", text)}, nil
	case strings.HasPrefix(lower, "mime-version:"), strings.HasPrefix(lower, "content-type:"):
		parts, err := splitArchive(text)
		if err != nil {
			return nil, fmt.Errorf("userData is not a valid MIME archive: %w", err)
		}
		return parts, nil
	case strings.Contains(text, "node.eks.aws/"):
		return []part{newPart(typeNodeConfig, text)}, nil
	}
	return nil, errors.New("userData must begin with #!, #cloud-config, #cloud-boothook or MIME-Version, or be a NodeConfig")
}

func splitArchive(text string) (parts []part, err error) {
	message, err := mail.ReadMessage(strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	_, params, err := mime.ParseMediaType(message.Header.Get("Content-Type"))
	if err != nil {
		return nil, err
	}
	for reader := multipart.NewReader(message.Body, params["boundary"]); ; {
		next, err := reader.NextRawPart()
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is an archive that was cut short
			return parts, nil
		} else if err != nil {
			return nil, err
		}
		body, err := io.ReadAll(next)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part{next.Header, string(body)})
	}
}

// archive puts the bootstrap last, so that it overrides the user's settings and runs after their scripts.
func archive(userData string, bootstrap part) (string, error) {
	parts, err := splitUserData(userData)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	writer := multipart.NewWriter(&text)
	// The same contents must give the same text, and so the same launch template.
	if err := writer.SetBoundary("neap-" + digest(userData)); err != nil {
		return "", err
	}
	fmt.Fprintf(&text, "MIME-Version: 1.0\r\nContent-Type: multipart/mixed; boundary=%q\r\n\r\n", writer.Boundary())
	for _, next := range append(parts, bootstrap) {
		next.protect()
		body, _ := writer.CreatePart(next.header) // a strings.Builder cannot fail
		_, _ = io.WriteString(body, next.body)
	}
	err = writer.Close()
	return text.String(), err
}
