package s3

import "strings"

// This file says all that the gateway does and does not do. A test holds docs/s3.md to it.

// operation is a row of the table that requests are matched with.
type operation struct {
	name     string
	method   string
	on       scope
	selector string   // The parameter that tells it from the plain operation of its method and scope.
	params   []string // The others that it takes. Any further one is refused.
	needs    need
	traits   trait
	serve    func(*exchange) error
}

type trait uint8

const (
	copies       trait = 1 << iota // It is chosen by x-amz-copy-source.
	makesObject                    // It takes a canned ACL that agrees with the bucket's.
	takesGrants                    // x-amz-grant-*
	ifMatch                        // A write that takes If-Match.
	ifNoneMatch                    // A write that takes If-None-Match: *.
	ignoresOther                   // A parameter that has a value and no meaning in S3 is ignored, as links have them to defeat caches.

	replaces = ifMatch | ifNoneMatch
)

var words = strings.Fields

var (
	readParams = words("versionId partNumber response-cache-control response-content-disposition response-content-encoding " +
		"response-content-language response-content-type response-expires")
	versionParam = words("versionId")
)

var operations = []operation{
	{"ListBuckets", "GET", onService, "", words("prefix max-buckets continuation-token bucket-region"), needKey, 0, listBuckets},
	{"CreateBucket", "PUT", onBucket, "", nil, needKey, takesGrants, createBucket},
	{"HeadBucket", "HEAD", onBucket, "", nil, needAny, 0, headBucket},
	{"GetBucketLocation", "GET", onBucket, "location", nil, needAny, 0, getBucketLocation},
	{"DeleteBucket", "DELETE", onBucket, "", nil, needOwner, 0, deleteBucket},
	{"GetBucketAcl", "GET", onBucket, "acl", nil, needReadACL, 0, getBucketACL},
	{"PutBucketAcl", "PUT", onBucket, "acl", nil, needWriteACL, takesGrants, putBucketACL},
	{"ListObjects", "GET", onBucket, "", words("prefix delimiter encoding-type max-keys marker"), needRead, 0, listObjects},
	{"ListObjectsV2", "GET", onBucket, "list-type", words("prefix delimiter encoding-type max-keys continuation-token start-after fetch-owner"), needRead, 0, listObjectsV2},

	{"PutObject", "PUT", onObject, "", nil, needWrite, makesObject | replaces, putObject},
	{"CopyObject", "PUT", onObject, "", nil, needWrite, copies | makesObject | replaces, copyObject},
	{"GetObject", "GET", onObject, "", readParams, needRead, ignoresOther, getObject},
	{"HeadObject", "HEAD", onObject, "", readParams, needRead, ignoresOther, getObject},
	{"GetObjectAttributes", "GET", onObject, "attributes", versionParam, needRead, 0, getObjectAttributes},
	{"DeleteObject", "DELETE", onObject, "", versionParam, needWrite, ifMatch, deleteObject},
	{"DeleteObjects", "POST", onBucket, "delete", nil, needWrite, 0, deleteObjects},
	{"GetObjectTagging", "GET", onObject, "tagging", versionParam, needRead, 0, getObjectTagging},
	{"PutObjectTagging", "PUT", onObject, "tagging", versionParam, needWrite, 0, putObjectTagging},
	{"DeleteObjectTagging", "DELETE", onObject, "tagging", versionParam, needWrite, 0, deleteObjectTagging},
	{"GetObjectAcl", "GET", onObject, "acl", versionParam, needRead, 0, getObjectACL},
	{"PutObjectAcl", "PUT", onObject, "acl", versionParam, needWrite, takesGrants, putObjectACL},

	{"CreateMultipartUpload", "POST", onObject, "uploads", nil, needWrite, makesObject, createUpload},
	{"UploadPart", "PUT", onObject, "uploadId", words("partNumber"), needWrite, 0, uploadPart},
	{"UploadPartCopy", "PUT", onObject, "uploadId", words("partNumber"), needWrite, copies, uploadPartCopy},
	{"CompleteMultipartUpload", "POST", onObject, "uploadId", nil, needWrite, replaces, completeUpload},
	{"AbortMultipartUpload", "DELETE", onObject, "uploadId", nil, needWrite, 0, abortUpload},
	{"ListParts", "GET", onObject, "uploadId", words("max-parts part-number-marker encoding-type"), needWrite, 0, listParts},
	{"ListMultipartUploads", "GET", onBucket, "uploads", words("prefix delimiter encoding-type max-uploads key-marker upload-id-marker"), needWrite, 0, listUploads},
}

// feature is a part of S3 that is not built.
type feature struct {
	name    string
	params  []string
	headers []string // A star stands for any ending.
	// probe, unless it is nil, answers a GET of the first parameter on a bucket: the feature is not configured.
	probe func(*exchange) error
}

var unbuilt = []feature{
	{"Versioning", words("versioning versions"), words("x-amz-mfa"), emptyConfiguration("VersioningConfiguration")},
	{"Object lock", words("object-lock retention legal-hold"), words("x-amz-object-lock-* x-amz-bucket-object-lock-*"), noConfiguration("ObjectLockConfigurationNotFoundError")},
	{"Server-side encryption", words("encryption"), words("x-amz-server-side-encryption* x-amz-copy-source-server-side-encryption*"), noConfiguration("ServerSideEncryptionConfigurationNotFoundError")},
	{"Bucket policies", words("policy policyStatus"), nil, noConfiguration("NoSuchBucketPolicy")},
	{"Public access blocks", words("publicAccessBlock"), nil, noConfiguration("NoSuchPublicAccessBlockConfiguration")},
	{"Ownership controls", words("ownershipControls"), words("x-amz-object-ownership"), noConfiguration("OwnershipControlsNotFoundError")},
	{"CORS", words("cors"), nil, noConfiguration("NoSuchCORSConfiguration")},
	{"Lifecycle rules", words("lifecycle"), nil, noConfiguration("NoSuchLifecycleConfiguration")},
	{"Bucket tags", words("tagging"), nil, noConfiguration("NoSuchTagSet")},
	{"Websites", words("website"), words("x-amz-website-redirect-location"), noConfiguration("NoSuchWebsiteConfiguration")},
	{"Replication", words("replication"), nil, noConfiguration("ReplicationConfigurationNotFoundError")},
	{"Notifications", words("notification"), nil, emptyConfiguration("NotificationConfiguration")},
	{"Access logs", words("logging"), nil, emptyConfiguration("BucketLoggingStatus")},
	{"Acceleration", words("accelerate"), nil, emptyConfiguration("AccelerateConfiguration")},
	{"Requester pays", words("requestPayment"), nil, getRequestPayment},
	{"Storage classes", words("restore intelligent-tiering"), words("x-amz-storage-class"), nil},
	{"Reports", words("analytics inventory metrics"), nil, nil},
	{"Appending", words("append"), words("x-amz-write-offset-bytes"), nil},
	{"Renaming", words("renameObject"), words("x-amz-rename-source*"), nil},
	{"Select", words("select"), nil, nil},
	{"Torrents", words("torrent"), nil, nil},
}

// builtHeaders are the x-amz-* headers that may have any value, beside user metadata and grants.
// As in S3, one that has no bearing on an operation does nothing there.
var builtHeaders = words(`
	x-amz-date x-amz-content-sha256 x-amz-decoded-content-length x-amz-trailer
	x-amz-sdk-checksum-algorithm x-amz-checksum-algorithm x-amz-checksum-type x-amz-checksum-mode
	x-amz-checksum-crc32 x-amz-checksum-crc32c x-amz-checksum-crc64nvme x-amz-checksum-sha1 x-amz-checksum-sha256
	x-amz-acl x-amz-expected-bucket-owner x-amz-source-expected-bucket-owner x-amz-tagging x-amz-mp-object-size
	x-amz-metadata-directive x-amz-tagging-directive x-amz-copy-source x-amz-copy-source-range
	x-amz-copy-source-if-match x-amz-copy-source-if-none-match x-amz-copy-source-if-modified-since x-amz-copy-source-if-unmodified-since
	x-amz-object-attributes x-amz-max-parts x-amz-part-number-marker`)

// idleHeaders ask for nothing. They describe the client, permit what is never needed, or, like
// x-amz-tagging-count from s3cmd, come back from a response.
var idleHeaders = words(`x-amz-user-agent x-amz-api-version x-amz-te x-amz-request-payer
	x-amz-bypass-governance-retention x-amz-optional-object-attributes x-amz-tagging-count`)

// defaultHeaders belong to features that are not built, but may have the value that describes how things are.
var defaultHeaders = map[string]string{
	"x-amz-storage-class":              storageClass,
	"x-amz-bucket-object-lock-enabled": "false",
	"x-amz-object-lock-legal-hold":     "OFF",
}

const storageClass = "STANDARD"
