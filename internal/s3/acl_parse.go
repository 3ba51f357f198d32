package s3

import (
	"encoding/xml"
	"net/http"
	"strings"

	"github.com/shoal-storage/shoal/internal/s3/catalog"
)

const allUsers = "http://acs.amazonaws.com/groups/global/AllUsers"

var permissions = []struct {
	name string
	bits catalog.Permission
}{
	{"FULL_CONTROL", catalog.FullControl}, // It comes first, to stand for the rest.
	{"READ", catalog.Read},
	{"WRITE", catalog.Write},
	{"READ_ACP", catalog.ReadACL},
	{"WRITE_ACP", catalog.WriteACL},
}

var grantHeaders = map[string]catalog.Permission{
	"X-Amz-Grant-Full-Control": catalog.FullControl,
	"X-Amz-Grant-Read":         catalog.Read,
	"X-Amz-Grant-Write":        catalog.Write,
	"X-Amz-Grant-Read-Acp":     catalog.ReadACL,
	"X-Amz-Grant-Write-Acp":    catalog.WriteACL,
}

// acl is what a client asks for. Its grants may repeat a key, or name one that does not exist.
type acl struct {
	owner  string // Empty if the client does not say.
	public bool
	grants []catalog.Grant
}

// add takes a grantee of a kind that the grant headers know: id, uri or emailAddress.
func (a *acl) add(kind, grantee string, p catalog.Permission) error {
	switch kind = strings.ToLower(kind); {
	case grantee == "" || kind != "id" && kind != "uri" && kind != "emailaddress":
		return invalidArgument.with("A grantee is id=ACCESS_KEY_ID or uri=%s.", allUsers)
	case kind == "id" && len(a.grants) >= len(permissions)*(catalog.MaxGrants+1):
		return catalog.ErrTooManyGrants
	case kind == "id":
		a.grants = append(a.grants, catalog.Grant{Key: grantee, Permission: p})
	case kind == "uri" && grantee == allUsers && p == catalog.Read:
		a.public = true
	default:
		return notImplemented.with("Only grants to access key IDs, and of READ to AllUsers, are implemented.")
	}
	return nil
}

func cannedACL(name string) (acl, error) {
	switch name {
	case "private", "bucket-owner-read", "bucket-owner-full-control":
		return acl{}, nil
	case "public-read":
		return acl{public: true}, nil
	case "public-read-write", "authenticated-read", "aws-exec-read", "log-delivery-write":
		return acl{}, notImplemented.with("The ACL %s is not implemented. Use private or public-read, or grant to an access key.", name)
	}
	return acl{}, invalidArgument.with("%.64q is not a canned ACL.", name)
}

func aclFromHeaders(h http.Header) (a acl, given bool, err error) {
	for name, p := range grantHeaders {
		if joined(h, name) == "" {
			continue
		}
		given = true
		for item := range strings.SplitSeq(joined(h, name), ",") {
			kind, grantee, _ := strings.Cut(item, "=")
			if err := a.add(strings.TrimSpace(kind), unquote(grantee), p); err != nil {
				return a, true, err
			}
		}
	}
	switch canned := joined(h, "X-Amz-Acl"); {
	case canned != "" && given:
		return a, true, invalidRequest.with("A request has a canned ACL or grant headers, and not both.")
	case canned != "":
		a, err = cannedACL(canned)
		return a, true, err
	}
	return a, given, nil
}

type aclDocument struct {
	XMLName xml.Name `xml:"AccessControlPolicy"`
	Owner   struct{ ID string }
	List    struct {
		Grant []struct {
			Grantee    struct{ ID, URI, EmailAddress string }
			Permission string
		}
		Others others `xml:",any"`
	} `xml:"AccessControlList"`
	Others others `xml:",any"`
}

func (d aclDocument) unknown() others { return append(d.Others, d.List.Others...) }

func aclFromXML(body []byte) (acl, error) {
	doc, err := decodeDocument[aclDocument](body)
	if err != nil {
		return acl{}, err
	}
	a := acl{owner: doc.Owner.ID}
	for _, g := range doc.List.Grant {
		var bits catalog.Permission
		for _, p := range permissions {
			if p.name == g.Permission {
				bits = p.bits
			}
		}
		switch who := g.Grantee; {
		case bits == 0:
			err = malformedACL.with("%.64q is not a permission.", g.Permission)
		case who.ID != "":
			err = a.add("id", who.ID, bits)
		case who.URI != "":
			err = a.add("uri", who.URI, bits)
		default:
			err = a.add("emailAddress", who.EmailAddress, bits)
		}
		if err != nil {
			return acl{}, err
		}
	}
	return a, nil
}
