package userdata

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/mail"
	"net/textproto"
	"strings"
	"unicode"
)

const (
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

// lastScript is named to sort last: cloud-init runs scripts in the order of their names, of which a cloud-config's is "runcmd".
func lastScript(body string) part {
	script := newPart(typeScript, body)
	script.header.Set("Content-Disposition", `attachment; filename="zz-neap"`)
	return script
}

// quote makes one word of any text, for a shell.
func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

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
	sum := sha256.Sum256([]byte(userData))
	if err := writer.SetBoundary(fmt.Sprintf("neap-%x", sum[:10])); err != nil {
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
