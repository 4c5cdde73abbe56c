package packages

import (
	"slices"
	"strings"
)

// providers pairs the modules of well-known packages with names that differ from them.
const providers = `attr=attrs Bio=biopython bs4=beautifulsoup4 bson=pymongo cairo=pycairo Crypto=pycryptodome
	Cryptodome=pycryptodomex cv2=opencv-python-headless dateutil=python-dateutil discord=discord.py dns=dnspython
	docx=python-docx dotenv=python-dotenv faiss=faiss-cpu fitz=pymupdf fpdf=fpdf2 git=gitpython github=pygithub
	gitlab=python-gitlab google.protobuf=protobuf googleapiclient=google-api-python-client grpc=grpcio
	imblearn=imbalanced-learn jose=python-jose jwt=pyjwt kafka=kafka-python magic=python-magic mpl_toolkits=matplotlib
	multipart=python-multipart MySQLdb=mysqlclient mysql=mysql-connector-python nacl=pynacl odf=odfpy OpenGL=pyopengl
	OpenSSL=pyopenssl pdfminer=pdfminer.six PIL=pillow pkg_resources=setuptools pptx=python-pptx psycopg=psycopg[binary]
	psycopg2=psycopg2-binary pylab=matplotlib pywt=pywavelets ruamel=ruamel.yaml serial=pyserial skimage=scikit-image
	sklearn=scikit-learn slugify=python-slugify snappy=python-snappy socks=pysocks telegram=python-telegram-bot
	umap=umap-learn usb=pyusb websocket=websocket-client yaml=pyyaml z3=z3-solver zmq=pyzmq distutils=setuptools`

// unavailable are parts of Python that some systems lack, and namespaces that
// many packages share. What an index has under such a name is something else.
const unavailable = `azure curses dbm ensurepip fcntl google idlelib imp lib2to3 msvcrt pwd readline resource
	sqlite3 ssl termios tkinter Tkinter turtle urllib2 venv winreg winsound`

// Provider returns the requirement that most likely provides a module, if any does.
func Provider(module string) (Requirement, bool) {
	name := module
	for pair := range strings.FieldsSeq(providers) {
		if known, ok := strings.CutPrefix(pair, module+"="); ok {
			name = known
		}
	}
	// With a dot, the package is there and only lacks that part.
	if name == module && (strings.Contains(module, ".") || !nameForm().MatchString(strings.ToLower(module))) ||
		len(module) > 100 || slices.Contains(strings.Fields(unavailable), module) {
		return Requirement{}, false
	}
	r, err := Parse(name)
	return r, err == nil
}
