// Usage: node server.js PORT REDIRECT_URI
// oidc-provider with its own sign-in and consent pages. Any login is an account, in the group of its name.
import Provider from 'oidc-provider';

const [port, redirectURI] = process.argv.slice(2);

const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ client_id: 'redrive', client_secret: 'a-client-secret/with+reserved=characters', redirect_uris: [redirectURI] }],
  pkce: { required: () => true },
  claims: { email: ['email', 'email_verified'], profile: ['name'], groups: ['groups'] },
  findAccount: (_, login) => ({
    accountId: login,
    claims: () => ({
      sub: login,
      name: `the-${login}`,
      email: `${login}@example.com`,
      email_verified: login !== 'unverified',
      groups: [login],
    }),
  }),
});
provider.listen(Number(port), '127.0.0.1');
