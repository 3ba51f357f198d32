package s3

import (
	"cmp"
	"encoding/xml"
	"strings"

	"github.com/shoal-storage/shoal/internal/s3/catalog"
	"github.com/shoal-storage/shoal/internal/s3/checksum"
	"github.com/shoal-storage/shoal/internal/s3/sigv4"
)

type completeDocument struct {
	XMLName xml.Name // Clients differ in what they call it.
	Part    []completedPart
	Others  others `xml:",any"`
}

type completedPart struct {
	PartNumber int
	ETag       string
	// Rest has the checksums, each in an element named after its algorithm.
	Rest []struct {
		XMLName xml.Name
		Value   string `xml:",chardata"`
	} `xml:",any"`
}

func (d completeDocument) unknown() others { return d.Others }

// completion is what a client claims of the object that it completes.
type completion struct {
	parts    []completedPart
	checksum checksum.Sum
	kind     string // x-amz-checksum-type.
	size     int64  // Negative if there is no claim.
}

func completeUpload(x *exchange) (err error) {
	c := completion{kind: strings.ToUpper(x.header("X-Amz-Checksum-Type")), size: -1}
	if c.checksum, err = checksum.FromHeader(x.in.Header); err != nil {
		return badChecksum(err)
	}
	if text := x.header("X-Amz-Mp-Object-Size"); text != "" {
		var ok bool
		if c.size, ok = parseCount(text); !ok {
			return invalidArgument.with("x-amz-mp-object-size is not a size.")
		}
	}
	doc, err := readDocument[completeDocument](x, largeDocument, sigv4.BodyOptions{IgnoreChecksumHeader: true})
	if err != nil {
		return err
	}
	if c.parts = doc.Part; len(c.parts) == 0 || len(c.parts) > catalog.MaxParts {
		return malformedXML.with("An upload is completed with 1 to %d parts.", catalog.MaxParts)
	}
	refs := make([]catalog.PartRef, len(c.parts))
	for i, p := range c.parts {
		refs[i] = catalog.PartRef{Number: p.PartNumber, ETag: unquote(p.ETag)}
	}
	var stored catalog.Summary
	err = x.keepWaiting(func() (err error) {
		stored, err = x.bucket.Complete(x.ctx, x.address.key, x.param("uploadId"), refs, c.check, writeCondition(x.in.Header))
		return err
	})
	if err != nil {
		return err
	}
	scheme := "http://"
	if x.in.TLS != nil {
		scheme = "https://"
	}
	d := newDocument("CompleteMultipartUploadResult")
	d.text("Location", scheme+x.in.Host+x.in.URL.EscapedPath())
	d.text("Bucket", x.address.bucket)
	d.text("Key", x.address.key)
	d.text("ETag", quote(stored.ETag))
	d.checksum(stored.Checksum)
	return x.reply(d)
}

// check holds the stored parts, which are those of c in the same order, to every claim, and gives the object's checksum.
func (c completion) check(u catalog.Upload, parts []catalog.Part) (catalog.Checksum, error) {
	var size int64
	for i, p := range parts {
		if err := c.parts[i].check(p); err != nil {
			return catalog.Checksum{}, err
		}
		size += p.Size
	}
	if c.size >= 0 && c.size != size {
		return catalog.Checksum{}, invalidRequest.with("x-amz-mp-object-size is %d, but the parts have %d bytes.", c.size, size)
	}
	sum, err := c.join(u.Checksum, parts)
	return storedChecksum(sum), err
}

func (claim completedPart) check(stored catalog.Part) error {
	for _, element := range claim.Rest {
		algorithm, ok := strings.CutPrefix(element.XMLName.Local, "Checksum")
		// Some clients send back all that ListParts gave them, or empty elements.
		if value := strings.TrimSpace(element.Value); ok && value != "" && (algorithm != stored.Checksum.Algorithm || value != stored.Checksum.Value) {
			return invalidPart.with("Part %d was not uploaded with that %.20s checksum.", stored.Number, algorithm)
		}
	}
	return nil
}

// join uses the upload's algorithm. An upload without one still has a claim checked, if its parts allow.
func (c completion) join(asked catalog.Checksum, parts []catalog.Part) (checksum.Sum, error) {
	if c.kind != "" && asked.Type != "" && c.kind != asked.Type {
		return checksum.Sum{}, invalidRequest.with("The upload was created with the checksum type %s.", asked.Type)
	}
	algorithm, err := checksum.ParseAlgorithm(cmp.Or(asked.Algorithm, c.checksum.Algorithm.String()))
	if err != nil || algorithm == checksum.None {
		return checksum.Sum{}, err
	}
	sums := make([]checksum.Part, len(parts))
	for i, p := range parts {
		if p.Checksum.Algorithm != algorithm.String() {
			return checksum.Sum{}, invalidRequest.with("Part %d has no %s checksum. Name the algorithm when creating the upload.", p.Number, algorithm)
		}
		sum, err := checksum.Parse(algorithm, p.Checksum.Value)
		if err != nil {
			return checksum.Sum{}, err
		}
		sums[i] = checksum.Part{Value: sum.Value, Size: p.Size}
	}
	sum, err := checksum.Join(algorithm, checksum.Type(cmp.Or(asked.Type, c.kind)), sums)
	if err != nil {
		return checksum.Sum{}, badChecksum(err)
	}
	if c.checksum.Algorithm != checksum.None && !sum.Matches(c.checksum) {
		return checksum.Sum{}, badDigest.with("The parts do not match the %s checksum of the object.", c.checksum.Algorithm)
	}
	return sum, nil
}
