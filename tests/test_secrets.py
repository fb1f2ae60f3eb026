"""What is taken for a credential, and what is not."""

import pytest

from jev_prune.model import secrets

RANDOM = [
    "Zq4tH8wnB3xK7pLd2Rv9",
    "9f8e7d6c5b4a39281706f5e4d3c2b1a0",
    "wJa/lrX+Utn7FEMI0K7MDbPxRf==",
]
CHOSEN = ["hunter22", "Tr0ub4dor!x", "Summer2026"]

# § stands for the credential. These hold a password that a person chose, or a random one.
PASSWORD_FORMS = r"""
DB_PASS=§
export PGPASSWORD='§'
MYSQL_PWD=§ mysql
SMTP_PASSWORD_PROD="§"
İ export AWS_SECRET_ACCESS_KEY=§
$env:ADMIN_PASSWORD = "§"
ENV DB_PASSWORD §
PASSWORD ?= §
DB_PASSWORD=${DB_PASSWORD:-§}
spring.datasource.password=§
password = §
  password: §
  password: "§"  # rotated in May
password: |⏎  §
- name: QUEUE_PASSWORD⏎  value: §
    12→- name: QUEUE_PASSWORD⏎    13→  value: "§"
{"name": "DB_PASSWORD", "value": "§"}
{"client_secret": "§"}
{\"apiKey\":\"§\"}
api_key: Final[str] = "§"
const apiKey: string = '§';
const API_KEY: &'static str = "§";
var dbPassword string = "§"
password := `§`
char password[] = "§";
#define WIFI_PASSWORD "§"
secret = b"§"
password = SecretStr("§")
private static final String PASSWORD =⏎    "§";
"password" => "§",
:secret_key => '§'
$config['db']['password'] = '§';
define('DB_PASSWORD', '§');
os.environ.get("DB_PASSWORD", "§")
process.env.JWT_SECRET || '§'
source.setPassword("§");
connect(host="db", password="§")
requests.get(url, auth=("deploy", "§"))
<password>§</password>
<add key="SmtpPassword" value="§" />
<key>APIKey</key>⏎<string>§</string>
Server=db;User Id=sa;Password=§;Encrypt=true
https://example.invalid/login?user=me&password=§&next=1
X-Api-Key: §
mysql -u app -p§ orders
mysqldump -h db \⏎  -p'§' orders
mysql --password § db
psql --password=§
curl -u deploy:§ https://example.invalid
curl -s --user "deploy:§" https://example.invalid
sshpass -p § ssh host
docker login -u me -p § registry.invalid
echo "§" | docker login --password-stdin
redis-cli -h cache -a § ping
sqlcmd -S db -U sa -P '§'
keytool -list -storepass §
openssl pkcs12 -passin pass:§
htpasswd -bc users me §
aws configure set aws_secret_access_key §
gh secret set DEPLOY --body "§"
kubectl create secret generic db --from-literal=password=§
CREATE USER app IDENTIFIED BY '§';
ALTER ROLE app WITH PASSWORD '§';
machine example.invalid login me password §
requirepass §
twine upload -u me -p § dist/*
ssh-keygen -t rsa -N "§"
variable "db_password" {⏎  default = "§"⏎}
password: &shared §
password:⏎  §
Dim pwd As String = "§"
psk="§"
set -gx NPM_TOKEN §
Your API key: §
new PDO($dsn, "root", "§");
smtp.login("me@example.invalid", "§")
app:§@tcp(db:3306)/orders
sqlplus scott/§@orcl
ConvertTo-SecureString "§" -AsPlainText
db:5432:orders:app:§
The admin password is §
**Password:** §
| password | § |
"""
# These say less, so the value has to look random.
KEY_FORMS = r"""
STRIPE_KEY=§
GITHUB_PAT=§
SECRET_KEY_BASE=§
//registry.invalid/:_authToken=§
"auth": "§"
client-key-data: §
Authorization: Bearer §
authorization: token §
headers.set("Authorization", "Basic §")
PRIVATE-TOKEN: §
Cookie: theme=dark; sid=§
Set-Cookie: connect.sid=§; Path=/
https://example.invalid/maps?key=§&q=x
https://example.invalid/blob?sv=1&sig=§
vault login --token §
use the token § for now
"""


def cases(forms, values):
    return [(form.replace("⏎", "\n"), values) for form in forms.strip("\n").split("\n")]


@pytest.mark.parametrize(
    ("form", "values"), cases(PASSWORD_FORMS, RANDOM + CHOSEN) + cases(KEY_FORMS, RANDOM)
)
def test_a_credential_is_masked_whole_and_nothing_else_is(form, values):
    for value in values:
        masked = secrets.mask(f"before\n{form}\nafter".replace("§", value))
        assert masked == f"before\n{form}\nafter".replace("§", secrets.MASK)


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("key sk-ant-api03-{}", "a1B2" * 8),
        ("AKIA{}", "IOSFODNN7ABCDEFG"),
        ("eyJhbGciOiJIUzI1.eyJzdWIiOiIxMjM0.{}", "c2lnbmF0dXJl"),
        ("postgres://app:{}@db/main", "s3@cret"),
        ("https://{}@git.invalid/repo", RANDOM[0]),
        ("password = '{}'", "correcthorse"),
        ("password: {}", "correcthorse"),
        ("DB_PASSWORD={}", "p&ss;w(rd#"),
        ('passphrase = "{}"', "correct horse battery staple"),
        ("AWS_SESSION_TOKEN={}", RANDOM[0] * 50),
        ("bash echo -----BEGIN PRIVATE KEY----- {}", "MIIE" * 16 + " " + "AbCd" * 16),
        ("-----BEGIN OPENSSH PRIVATE KEY-----\n{}\n(truncated)", "b3Bl" * 17),
    ],
)
def test_odd_values_are_masked_to_their_end(text, secret):
    masked = secrets.mask(text.format(secret))
    assert secret[:4] not in masked and secret[-4:] not in masked


ORDINARY = r"""
token = request.headers.get('x')
max_tokens=200000
password: string;
password: str | None = None
privateKey: Uint8Array;
let signing_key = ed25519::generate();
api_key=os.environ['KEY']
api_key = os.getenv("SERVICE_API_KEY")
secret = settings.secret_v2
connect(password=password)
the risk-assessment-of-the-2026-release
https://example.com:8080/path@v2
a token 123456 in prose
the password is required
API_KEY="${API_KEY_2}"
API_KEY=<your key>
token: ${{ secrets.GITHUB_TOKEN }}
ACCESS_TOKEN = "access_token"
"password": "Enter your password"
PWD=/home/me/project2
--- PASS: TestParse2 (0.00s)
cache_key: 9f8e7d6c5b4a39281706f5e4d3c2b1a0
password_file: /run/secrets/db1
mysql -u app -p orders
mkdir -p build2 && docker run -p 8080:80 -u 1000:1000 app
curl -u "$USER:$TOKEN" https://example.invalid
"""


@pytest.mark.parametrize("text", ORDINARY.strip().split("\n"))
def test_ordinary_code_is_not_masked(text):
    assert secrets.mask(text) == text


def test_a_slice_gets_its_share_of_each_credential():
    assert secrets.within([(0, 2), (3, 8), (9, 10), (11, 20), (20, 22)], 5, 15) == [
        (0, 3),
        (4, 5),
        (6, 10),
    ]
